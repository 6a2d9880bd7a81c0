"""What the model classes make of their arguments and of an export's variants."""

import shutil

import pytest

import deployrt
from deployrt.configs.infer_cfg import InferConfig
from deployrt.errors import ModelError, OptionError
from deployrt.formats.source import NetworkInfo
from deployrt.tensors import TensorSpec
from deployrt.vision.detection.paddledet import PaddleDetectionModel, paddledet_spec
from deployrt.vision.detection.paddledet_heads import find_head

SMALL_CONFIG = """
arch: {arch}
Preprocess:
- {{type: Resize, target_size: [8, 8], keep_ratio: false}}
- {{type: NormalizeImage, mean: [0.5, 0.5, 0.5], std: [0.1, 0.1, 0.1]}}
- {{type: Permute}}
label_list: [a, b, c]
"""


@pytest.fixture
def small_export(exported, tmp_path):
    def make(name, arch="PPYOLOE"):
        folder = shutil.copytree(exported(name).folder, tmp_path / name)
        (folder / "infer_cfg.yml").write_text(SMALL_CONFIG.format(arch=arch))
        return folder

    return make


def test_every_way_to_name_the_files(small_export):
    folder, option = small_export("hard"), deployrt.RuntimeOption()
    option.use_ort_backend()
    files = [str(folder / name) for name in ("model.pdmodel", "model.pdiparams", "infer_cfg.yml")]
    keywords = dict(zip(("model_file", "params_file", "config_file"), files, strict=True))
    buffers = [(folder / name).read_bytes() for name in ("model.pdmodel", "model.pdiparams")]
    for model in (
        deployrt.PPYOLOE(folder, option),
        deployrt.PPYOLOE(str(folder), option=option),
        deployrt.PPYOLOE(files[0], option),
        deployrt.PPYOLOE(*files, option, deployrt.ModelFormat.PADDLE),
        deployrt.PPYOLOE(**keywords, runtime_option=option),
        deployrt.PPYOLOE(*buffers, files[2], option),
    ):
        with model:
            assert (model.runtime.backend, model.nms.keep_top_k) == ("onnxruntime", 25)
            assert tuple(model.labels) == ("a", "b", "c")
    with pytest.raises(OptionError, match="one RuntimeOption"):
        deployrt.PPYOLOE(folder, option, runtime_option=option)
    with pytest.raises(OptionError, match="needs config_file"):
        deployrt.PPYOLOE(*buffers)


def test_a_detector_whose_nms_cannot_be_cut_gives_its_rows(small_export, shared):
    images = sorted((shared / "images").glob("*.jpg"))[:2]
    with PaddleDetectionModel(small_export("uncut_nms", "RCNN")) as model:
        assert (model.spec.decoder.layout, model.runtime.backend) == ("paddle_rows", "paddle")
        results = model.batch_predict(images)
        assert results == [model.predict(image) for image in images]
    assert all(len(result) for result in results)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("ppyoloe_small", "PPYOLOE"),
        ("ppyolo_dcn_small", "PPYOLO"),
        ("picodet_s_trained", "PicoDet"),
    ],
)
def test_the_family_is_worked_out(shared, model, family):
    assert paddledet_spec(shared / "models" / model).family == family


@pytest.mark.parametrize(
    ("wrong", "model", "right"),
    [
        ("PPYOLOE", "picodet_s_trained", "PicoDet"),
        ("PPYOLOE", "ppyolo_dcn_small", "PPYOLO"),
        ("PicoDet", "ppyoloe_small", "PPYOLOE"),
        ("YOLOv3", "yolov5n_trained", "YOLOv5"),
        ("PPYOLOE", "yolov8n_trained", "YOLOv8"),
        ("PPYOLO", "yolov5n_person_trained", "YOLOv5"),
    ],
)
def test_the_wrong_class_names_the_right_one(shared, wrong, model, right):
    folder = shared / "models" / model
    config = None if (folder / "infer_cfg.yml").exists() else "ppyoloe_small/infer_cfg.yml"
    for config_file in {None, config and shared / "models" / config}:
        with pytest.raises(ModelError, match=rf"Use deployrt\.{right},"):
            getattr(deployrt, wrong)(folder, config_file=config_file)


def test_a_network_that_is_no_detector(small_export):
    with pytest.raises(ModelError, match=r"deployrt\.Runtime"):
        deployrt.PPYOLOE(small_export("conv"))


def test_a_missing_or_foreign_infer_cfg(small_export):
    config = small_export("hard") / "infer_cfg.yml"
    text = config.read_text()
    config.write_text(text.replace("[8, 8]", "[8, 16]"))
    with pytest.raises(ModelError, match=r"infer_cfg\.yml resizes images to \[8, 16\]"):
        deployrt.PPYOLOE(config.parent)
    config.write_text(text.replace("- {type: Permute}", ""))
    with pytest.raises(ModelError, match="Permute"):
        deployrt.PPYOLOE(config.parent)
    config.unlink()
    with pytest.raises(ModelError, match=r"infer_cfg\.yml is missing"):
        deployrt.PPYOLOE(config.parent)


def test_where_the_nms_settings_come_from(shared, tmp_path, caplog):
    models = shared / "models"
    assert paddledet_spec(models / "picodet_s_trained").settings.score_threshold == 0.025
    assert not caplog.text

    files = models / "graphs/ppyoloe_small.exclude_nms", models / "ppyoloe_small/model.pdiparams"
    assert paddledet_spec(*files).settings.iou_threshold == 0.7
    assert "the defaults of PPYOLOE" in caplog.text

    config = tmp_path / "mine.yml"
    text = (files[0] / "infer_cfg.yml").read_text()
    config.write_text(text + "\nNMS: {name: MultiClassNMS, nms_threshold: 0.4, keep_top_k: 7}\n")
    nms = paddledet_spec(*files, config).settings
    assert (nms.iou_threshold, nms.keep_top_k, nms.score_threshold) == (0.4, 7, 0.01)
    assert "those of mine.yml" in caplog.text
    config.write_text(text + "\nNMS: {keep_top_k: many}\n")
    with pytest.raises(ModelError, match=r"mine\.yml"):
        paddledet_spec(*files, config)


@pytest.mark.parametrize(
    ("shapes", "layout", "order"),
    [
        ([(1, 80, 340), (1, 340, 4)], "boxes_scores", "10"),
        ([(1, 340, 4), (1, 4, 340)], "boxes_scores", "01"),
        ([(1, -1, 5)], "boxes_then_scores", "0"),
        ([(1, 256, 4), (1, 64, 4), (1, 256, 32), (1, 64, 32)], "levels", "0123"),
        ([(1, 256, 80), (1, 256, 32), (1, 64, 80), (1, 64, 32)], "levels", "0213"),
        ([(-1, 6)], "paddle_rows", "0"),
        ([(1, 84, 8400)], None, ""),
        ([(-1, 1000)], None, ""),
    ],
)
def test_variants_are_told_by_their_outputs(shapes, layout, order):
    outputs = tuple(TensorSpec(str(index), shape) for index, shape in enumerate(shapes))
    info = NetworkInfo((TensorSpec("image", (1, 3, 128, 128)),), outputs)
    head = find_head(info, InferConfig("PicoDet", None, fpn_stride=(8, 16)), "model")
    assert (head and (head.layout, "".join(head.outputs))) == (layout and (layout, order))


@pytest.mark.parametrize(("unused", "space"), [("im_shape", "image"), ("scale_factor", "network")])
def test_only_a_scale_factor_that_is_read_puts_boxes_in_the_image(unused, space):
    inputs = TensorSpec("image", (1, 3, 128, 128)), TensorSpec("scale_factor", (1, 2))
    outputs = TensorSpec("boxes", (1, 340, 4)), TensorSpec("scores", (1, 80, 340))
    info = NetworkInfo(inputs, outputs, metadata={"unused_inputs": unused})
    assert find_head(info, InferConfig("PicoDet", None), "model").space == space
