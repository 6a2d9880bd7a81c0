"""Masks, keypoints and rotated boxes of small generated models. tests/zoo has the real ones."""

import pickle
from dataclasses import replace

import numpy as np
import onnx
import pytest
from support.backends import REAL_GPU, options_or_skip
from support.tiny_models import assert_same_detections, blotches, option_for, save_model
from support.yolo_heads import write_yolo
from support.yolo_tasks import write_rfdetr_seg, write_task

import deployrt
from deployrt.errors import ModelError, OptionError, UnsupportedModelError
from deployrt.vision import detection
from deployrt.vision.detection.yolo_processors import YOLOv5SegPostprocessor
from deployrt.vision.detection.yolo_tasks import YOLOv5Seg
from deployrt.vision.loader import load_spec

FAMILIES = {"segment": "YOLOv8Seg", "pose": "YOLOv8Pose", "obb": "YOLOv8OBB"}
KINDS = [*((task, end) for task in FAMILIES for end in ("plain", "end2end")), ("segment", "yolov5")]
IMAGES = [blotches(90, 101), blotches(37, 200, seed=1), blotches(12, 9, seed=2)]


def assert_same(result, expected):
    assert_same_detections(result, expected)
    assert result.to_arrays().keys() == expected.to_arrays().keys()
    for column in ("keypoints_array", "rotated_boxes_array"):
        np.testing.assert_allclose(getattr(result, column), getattr(expected, column), atol=0.02)
    if expected.contain_masks:
        ours, theirs = result.instance_masks.full(), expected.instance_masks.full()
        assert (ours != theirs).sum() <= theirs.sum() / 500


def on_cpu(path, **keywords):
    return deployrt.load(path, option_for("onnxruntime"), **keywords)


@pytest.mark.parametrize("task", FAMILIES)
def test_the_graph_alone_gives_what_the_metadata_does(task, tmp_path):
    metadata = {"task": task, "names": "['a', 'b', 'c']", "kpt_shape": "[5, 3]"}
    with on_cpu(write_task(tmp_path / "told.onnx", task, metadata=metadata)) as model:
        assert (type(model).__name__, model.labels) == (FAMILIES[task], ("a", "b", "c"))
        expected = model.predict(IMAGES[0])
        with pickle.loads(pickle.dumps(model)) as copy:
            assert copy.batch_predict(IMAGES)[0] == expected and len(expected) > 3
        assert not len(model.predict(IMAGES[0], 1.0))
        assert model.predict(IMAGES[0], 1.0).to_arrays().keys() == expected.to_arrays().keys()
        for export in (deployrt.export_model, deployrt.export_bundle):
            with pytest.raises(UnsupportedModelError, match=f"is a {FAMILIES[task]} model"):
                export(model, tmp_path / "out.onnx", "tensorrt-8.5")
    for ending in ("plain", "transposed"):
        with on_cpu(write_task(tmp_path / f"{ending}.onnx", task, ending)) as model:
            assert_same(model.predict(IMAGES[0]), expected)
    spec = load_spec(write_task(tmp_path / "rows.onnx", task, "end2end"))
    assert (spec.family, spec.decoder.layout) == (FAMILIES[task], "padded_rows")


@pytest.mark.parametrize("backend", ["fake-tensorrt", *REAL_GPU])
@pytest.mark.parametrize(("task", "ending"), KINDS)
def test_the_gpu_gives_what_the_cpu_does(task, ending, backend, tmp_path, monkeypatch):
    option = options_or_skip(backend, monkeypatch)()
    option.trt_option.max_batch_size = 2
    path = write_task(tmp_path / "m.onnx", task, ending, batch="N")
    with on_cpu(path) as cpu, deployrt.load(path, option) as gpu:
        assert f"{gpu.spec.decoder.makes} on the GPU" in gpu.pipeline
        for result, expected in zip(
            gpu.batch_predict(IMAGES, 0.6), cpu.batch_predict(IMAGES, 0.6), strict=True
        ):
            assert_same(result, expected)
        keywords = {"conf_threshold": 0.4, "nms_iou_threshold": 0.05, "agnostic_nms": True}
        across = cpu.predict(IMAGES[0], **keywords)
        assert 0 < len(across) < len(cpu.predict(IMAGES[0], 0.4, 0.05))
        assert_same(gpu.predict(IMAGES[0], **keywords), across)
        assert not len(gpu.predict(IMAGES[0], 1.0))


@pytest.mark.parametrize("backend", ["fake-tensorrt", *REAL_GPU])
def test_final_rows_of_plain_boxes_keep_fused_preprocessing(backend, tmp_path, monkeypatch):
    path, option = write_yolo(tmp_path / "m.onnx", "top"), options_or_skip(backend, monkeypatch)()
    with on_cpu(path) as cpu, deployrt.load(path, option) as gpu:
        assert gpu.pipeline.startswith("preprocessing on the GPU")
        assert_same_detections(gpu.predict(IMAGES[0]), cpu.predict(IMAGES[0]))


@pytest.mark.parametrize("backend", ["fake-tensorrt", *REAL_GPU])
def test_rfdetrs_masks_reach_beyond_their_boxes(backend, tmp_path, monkeypatch):
    path, option = write_rfdetr_seg(tmp_path / "m.onnx"), options_or_skip(backend, monkeypatch)()
    with on_cpu(path) as cpu, deployrt.load(path, option) as gpu:
        expected = cpu.predict(IMAGES[0])
        assert expected.instance_masks.full()[0].sum() > sum(expected.masks[0].data)
        assert "masks on the GPU" in gpu.pipeline
        assert_same(gpu.predict(IMAGES[0]), expected)


def test_nms_across_classes_is_a_keyword_and_a_setting_but_no_export(tmp_path):
    with on_cpu(write_yolo(tmp_path / "m.onnx")) as model:
        within, across = (model.predict(IMAGES[0], agnostic_nms=one) for one in (False, True))
        assert len({*map(tuple, within.boxes)}) < len(within)
        assert len({*map(tuple, across.boxes)}) == len(across) > 0
        with pytest.raises(OptionError, match="True or False, not 'yes'"):
            model.predict(IMAGES[0], agnostic_nms="yes")
        model.nms = replace(model.nms, agnostic=True)
        assert model.predict(IMAGES[0]) == across
        with pytest.raises(UnsupportedModelError, match="no NMS across classes"):
            deployrt.export_model(model, tmp_path / "out.onnx", "onnxruntime")


def test_fastdeploys_yolov5_seg(tmp_path):
    path = write_task(tmp_path / "m.onnx", "segment", "yolov5")
    with YOLOv5Seg(path, "", option_for("onnxruntime")) as model:
        model.postprocessor.conf_threshold = 0.5
        result = model.predict(input_image=IMAGES[0])
        assert min(result.scores) > 0.5 and set(result.masks[0].data) == {0, 255}
        (tensor,), info = model.preprocessor.run(IMAGES[:1])
        outputs = model.runtime.infer({"images": np.asarray(tensor)})
    alone = YOLOv5SegPostprocessor()
    alone.conf_threshold = 0.5
    assert_same(alone.run(outputs, info)[0], result)


def test_a_file_that_shows_only_shapes_needs_its_keypoints_named(tmp_path):
    nodes = [onnx.helper.make_node("Relu", ["images"], ["y"])]
    path = save_model(tmp_path / "m.onnx", nodes, {"images": [1, 3, 64, 96]}, {"y": [1, 17, 30]})
    for keywords in ({}, {"num_classes": 1}):  # 12 values are 4 points or 6.
        with pytest.raises(ModelError, match="Pass kpt_shape="):
            load_spec(path, family="YOLOv8Pose", **keywords)
    assert load_spec(path, family="YOLOv8Pose", kpt_shape=(6, 2)).decoder.shape == (6, 2)
    with pytest.raises(ModelError, match="does not hold boxes, scores and 51 more"):
        load_spec(path, family="YOLOv8Pose", kpt_shape=(17, 3))
    with pytest.raises(OptionError, match="2 or 3, not 17"):
        load_spec(path, family="YOLOv8Pose", kpt_shape=17)


def test_a_class_refuses_another_task(tmp_path):
    with pytest.raises(ModelError, match="is a pose model, which YOLOv8OBB does not run"):
        detection.YOLOv8OBB(write_task(tmp_path / "pose.onnx", "pose"))
    for kind in (detection.YOLOv8Seg, detection.YOLOv8Pose, detection.YOLOv8OBB):
        with pytest.raises(ModelError, match=r"boxes\.onnx"):
            kind(write_yolo(tmp_path / "boxes.onnx"))
