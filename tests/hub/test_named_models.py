import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from support.file_server import tar_of, tree

import deployrt
from deployrt import DownloadError, OptionError
from deployrt.hub.names import MIRROR_VARIABLE

NAME = "picodet_l_320_coco_lcnet"
EXPORT = {"infer_cfg.yml": b"cfg", "model.pdmodel": b"graph", "model.pdiparams": b"weights"}


def serve_export(server, prefix=f"{NAME}/"):
    server.files[f"{NAME}.tgz"] = tar_of({prefix + name: data for name, data in EXPORT.items()})


@pytest.mark.parametrize("prefix", [f"{NAME}/", "another/name/", ""])
def test_an_export_gets_the_models_name_and_is_reused_offline(server, tmp_path, prefix):
    serve_export(server, prefix)
    assert deployrt.download_model(NAME, tmp_path) == str(tmp_path / NAME)
    assert tree(tmp_path) == {f"{NAME}/{name}": data for name, data in EXPORT.items()}
    server.files.clear()
    assert deployrt.download_model(NAME, tmp_path) == str(tmp_path / NAME)
    assert len(server.requests) == 1


def test_a_full_size_archive_over_a_connection_that_breaks(server, shared, tmp_path):
    name = "ppyolo_r50vd_dcn_1x_coco"
    archive = shared / "models" / f"{name}.tgz"
    server.files[archive.name], server.faults = archive.read_bytes(), [("cut", 5_000_000)]
    folder = Path(deployrt.download_model(name, tmp_path))
    assert server.requests[1:] == [(archive.name, "bytes=5000000-")]
    with tarfile.open(archive) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            assert (tmp_path / member.name).read_bytes() == tar.extractfile(member).read()
    shutil.rmtree(folder)


def test_the_default_model_is_copied_out_of_the_hubs_cache(tmp_path, monkeypatch):
    (tmp_path / "blob").write_bytes(b"weights")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "model.safetensors").symlink_to(tmp_path / "blob")
    monkeypatch.setattr(
        "deployrt.formats.detr.download.fetch_checkpoint", lambda _: tmp_path / "snapshot"
    )
    folder = Path(deployrt.download_model("facebook/detr-resnet-50", tmp_path / "mine"))
    (tmp_path / "blob").unlink()
    assert folder.name == "detr-resnet-50" and tree(folder) == {"model.safetensors": b"weights"}


def test_the_default_place_is_the_cache(server, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOYRT_CACHE_DIR", str(tmp_path))
    server.files["yolov5s.onnx"] = b"\x08graph"
    assert deployrt.download_model("YOLOv5s") == str(tmp_path / "models" / "yolov5s.onnx")
    assert tree(tmp_path) == {"models/yolov5s.onnx": b"\x08graph"}


def test_a_folder_of_that_name_loses_nothing(server, tmp_path):
    serve_export(server)
    (tmp_path / NAME).mkdir()
    mine = {"infer_cfg.yml": b"edited", "notes": b"notes"}
    for name, content in mine.items():
        (tmp_path / NAME / name).write_bytes(content)
    assert tree(Path(deployrt.download_model(NAME, tmp_path))) == EXPORT | mine


def test_an_archive_fetched_another_way_is_used_and_kept(server, tmp_path):
    (tmp_path / f"{NAME}.tgz").write_bytes(tar_of(EXPORT))
    assert tree(Path(deployrt.download_model(NAME, tmp_path))) == EXPORT
    assert (tmp_path / f"{NAME}.tgz").exists() and not server.requests


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        (NAME, "absent", b""),
        (NAME, f"{NAME}.tgz", b"<html>Log in</html>"),
        (NAME, f"{NAME}.tgz", tar_of({"readme": b"no model"})),
        ("yolov8n", "yolov8n.onnx", b"\n<!DOCTYPE html>"),
    ],
    ids=["404", "web page", "no model", "web page for onnx"],
)
def test_a_failure_names_the_address_and_the_way_round(server, tmp_path, name, file, content):
    server.files[file] = content
    with pytest.raises(DownloadError, match=f"{server.url}/{name}.*local folder.*--model_dir"):
        deployrt.download_model(name, tmp_path)
    assert tree(tmp_path) == {}


def test_unknown_names_and_formats_ask_no_server(server):
    with pytest.raises(DownloadError, match=f"'picodet'.*{NAME}"):
        deployrt.download_model("picodet")
    with pytest.raises(DownloadError, match="paddle format"):
        deployrt.download_model(NAME, format="onnx")
    assert not server.requests


def test_processes_share_one_download(server, tmp_path):
    serve_export(server)
    server.faults = [("stall", 1.0)]
    code = f"import deployrt, sys; deployrt.download_model({NAME!r}, sys.argv[1])"
    racers = [subprocess.Popen([sys.executable, "-c", code, tmp_path]) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert len(server.requests) == 1
    assert tree(tmp_path / NAME) == EXPORT


def test_the_list_gives_the_official_addresses_unless_a_mirror_is_set(server, monkeypatch):
    def address():
        return next(m["url"] for m in deployrt.get_model_list()["detection"] if m["name"] == NAME)

    assert address() == f"{server.url}/{NAME}.tgz"
    monkeypatch.delenv(MIRROR_VARIABLE)
    assert address() == f"https://bj.bcebos.com/paddlehub/fastdeploy/{NAME}.tgz"
    with pytest.raises(OptionError, match="detection"):
        deployrt.get_model_list("matting")


@pytest.mark.parametrize(
    ("name", "config"),
    [("PPLCNet_x1_0_infer", "inference_cls.yaml"), ("PP_HumanSegV1_Lite_infer", "deploy.yaml")],
)
def test_other_tasks_keep_the_spelling_of_their_address(server, tmp_path, name, config):
    export = {config: b"cfg", "inference.pdmodel": b"graph", "inference.pdiparams": b"weights"}
    server.files[f"{name}.tgz"] = tar_of({f"{name}/{file}": data for file, data in export.items()})
    assert deployrt.download_model(name.lower(), tmp_path) == str(tmp_path / name)
    assert tree(tmp_path / name) == export


def test_an_ocr_pipeline_is_gathered_in_one_folder_and_resumed(server, tmp_path):
    stages = ["en_PP-OCRv3_det_infer", "ch_ppocr_mobile_v2.0_cls_infer", "en_PP-OCRv3_rec_infer"]
    expected = {"en_dict.txt": b"0\n1\n"}
    for stage in stages:
        files = {f"{stage}/inference.{kind}": stage.encode() for kind in ("pdmodel", "pdiparams")}
        server.files[f"{stage}.tar"] = tar_of(files, "w")
        expected |= files
    with pytest.raises(DownloadError, match=r"en_dict\.txt.*_rec_infer\.tar.*one folder"):
        deployrt.download_model("en_PP-OCRv3", tmp_path)
    assert not (tmp_path / "en_PP-OCRv3" / stages[-1]).exists()

    server.requests.clear()
    server.files["en_dict.txt"] = expected["en_dict.txt"]
    assert tree(Path(deployrt.download_model("en_PP-OCRv3", tmp_path))) == expected
    assert [name for name, _ in server.requests] == ["en_dict.txt", f"{stages[-1]}.tar"]


def test_every_task_has_names_and_none_is_there_twice(monkeypatch):
    monkeypatch.delenv(MIRROR_VARIABLE, raising=False)
    listed = deployrt.get_model_list()
    assert set(listed) == {
        "detection",
        "classification",
        "segmentation",
        "keypointdetection",
        "ocr",
    }
    models = [model for category in listed.values() for model in category]
    urls = {model["name"].lower(): model["urls"] for model in models}
    assert len(urls) == len(models)
    assert urls["yolov7"] == ["https://bj.bcebos.com/paddlehub/fastdeploy/yolov7.onnx"]
    assert urls["ch_pp-ocrv3"][:2] == [
        "https://paddleocr.bj.bcebos.com/PP-OCRv3/chinese/ch_PP-OCRv3_det_infer.tar",
        "https://paddleocr.bj.bcebos.com/dygraph_v2.0/ch/ch_ppocr_mobile_v2.0_cls_infer.tar",
    ]
