import shutil
import tarfile
from pathlib import Path

import pytest
from support.file_server import mirror, tar_of

import deployrt
from deployrt import ModelError, OptionError
from deployrt.vision import locating
from deployrt.vision.loader import load_spec


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Names go to a server of ours, and the Hugging Face Hub is out of bounds."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("deployrt.formats.detr.download.require", lambda *_: pytest.fail("Hub"))
    with mirror() as running:
        yield running


@pytest.fixture
def models(shared):
    return shared / "models"


@pytest.fixture
def option(tmp_path):
    option = deployrt.RuntimeOption()
    option.cache_dir = str(tmp_path / "cache")
    return option


@pytest.mark.parametrize(
    ("path", "family"),
    [
        ("ppyoloe_small", "PPYOLOE"),
        ("ppyolo_dcn_small/model.pdmodel", "PPYOLO"),
        ("picodet_s_trained/model.pdiparams", "PicoDet"),
        ("picodet_s_trained/infer_cfg.yml", "PicoDet"),
        ("picodet_s_trained_onnx", "PicoDet"),
        ("picodet_s_trained_onnx/model.onnx", "PicoDet"),
        ("yolov5n_trained/model.onnx", "YOLOv5"),
        ("yolov8n_trained", "YOLOv8"),
        ("yolov5n_person_trained/model.wts", "YOLOv5"),
    ],
)
def test_the_files_decide_the_family(models, path, family):
    assert load_spec(models / path).family == family


def test_a_yolo_beside_another_models_config_is_still_a_yolo(models):
    shutil.copy(models / "picodet_s_trained" / "infer_cfg.yml", ".")
    shutil.copy(models / "yolov8n_trained" / "model.onnx", "best.ONNX")
    assert load_spec("best.ONNX").family == "YOLOv8"


def test_a_paddle_onnx_without_its_config_says_so(models):
    shutil.copy(models / "picodet_s_trained_onnx" / "model.onnx", ".")
    with pytest.raises(ModelError, match=r"infer_cfg\.yml is missing"):
        load_spec("model.onnx")


def test_an_exported_pair(models):
    deployrt.export_model(models / "picodet_s_trained", "out.onnx", "onnxruntime")
    spec = load_spec("out.onnx")
    assert (spec.family, spec.labels[0]) == ("PicoDet", "person")


def test_a_name_is_downloaded_once_and_gives_the_right_class(models, shared, server, option):
    packed = shutil.make_archive("packed", "gztar", models, "picodet_s_trained")
    server.files["picodet_l_320_coco_lcnet.tgz"] = Path(packed).read_bytes()
    with deployrt.load("picodet_l_320_coco_lcnet", option) as model:
        assert type(model) is deployrt.PicoDet
        found = model.predict(shared / "images" / "bus.jpg", 0.5).class_names
    assert sorted(found) == ["bus", "person", "person", "person"]
    spec = load_spec("picodet_l_320_coco_lcnet", option)
    assert spec.store.source.name.startswith(option.cache_dir) and len(server.requests) == 1


def test_an_archive_is_unpacked_again_when_it_changes(models, option, tmp_path):
    for name, family in (("ppyolo_dcn_small", "PPYOLO"), ("picodet_s_trained_onnx", "PicoDet")):
        with tarfile.open("model.tar", "w") as archive:
            archive.add(models / name, f"output/{name}")
        assert load_spec("model.tar", option).family == family
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "model.tar"]


def test_a_local_folder_wins_over_a_name(models, server):
    Path("yolov8s").symlink_to(models / "ppyolo_dcn_small")
    assert load_spec("yolov8s").family == "PPYOLO" and not server.requests


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("models/picodt", "Did you mean models/picodet"),
        ("someone/detr-tuned", "hf://owner/name"),
        ("facebook/detr-resnet50", "Did you mean facebook/detr-resnet-50"),
        ("yolov8s.onnx", "Did you mean yolov8s"),
        ("./yolov8s", "no model at"),
        (Path("yolov8s"), "no model at"),
        ("a\0b", "no model at"),
    ],
)
def test_a_mistyped_path_is_never_a_request(server, given, advice):
    Path("models/picodet").mkdir(parents=True)
    with pytest.raises(ModelError, match=advice):
        deployrt.load(given)
    assert not server.requests


def test_an_address_is_not_fetched(server):
    with pytest.raises(ModelError, match=r"deployrt\.download"):
        deployrt.load(f"{server.url}/yolov8s.onnx")
    assert not server.requests


def test_the_prefix_hands_the_rest_to_the_hub(monkeypatch):
    def fail(repository):
        raise deployrt.DownloadError(f"asked for {repository}.")

    monkeypatch.setattr(locating, "fetch_checkpoint", fail)
    with pytest.raises(deployrt.DownloadError, match=r"asked for someone/detr-tuned\."):
        deployrt.load("hf://someone/detr-tuned")


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("best.pt", b"PK", "training checkpoint"),
        ("best.pdparams", b"x", "export_model.py"),
        ("empty.tgz", b"", "empty"),
        ("pointer.tgz", b"version https://git-lfs.github.com/spec/v1", "LFS"),
        ("docs.tgz", tar_of({"readme": b"x"}), "holds no model"),
        ("cut.tgz", tar_of({"readme": b"x"})[:40], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_model(option, name, content, advice):
    Path(name).write_bytes(content)
    with pytest.raises(ModelError, match=advice):
        deployrt.load(name, option)


@pytest.mark.parametrize("arguments", [(None,), ("",), (b"model",), ("model", "gpu")])
def test_arguments_of_the_wrong_type(arguments):
    with pytest.raises(OptionError):
        deployrt.load(*arguments)
