"""Batches for a file that fixes its batch at one."""

import logging

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import helper, numpy_helper
from support.tiny_models import assert_same_detections, blotches, save_model, tiny_detector

import deployrt
from deployrt.chain import free_batch
from deployrt.formats.onnx import batched
from deployrt.vision.job_option import ENDLESS, option_for_job
from deployrt.vision.loader import load_spec


def exported_for_one(path, tail=None):
    """The tiny detector with the 1 written into its reshapes. ``tail`` is a Softmax's axis."""
    model = onnx.load(tiny_detector(path, batch=1))
    flat = next(one for one in model.graph.initializer if one.name == "flat")
    flat.CopyFrom(numpy_helper.from_array(np.array([1, 7, -1]), "flat"))
    if tail is not None:
        model.graph.node[-1].output[0] = "rows"
        model.graph.node.append(helper.make_node("Softmax", ["rows"], ["shares"], axis=tail))
        model.graph.node.append(helper.make_node("Mul", ["rows", "shares"], ["output0"]))
    onnx.save(model, path)
    return path


def test_the_batch_is_freed_only_when_asked_and_checked_once(
    trt_option, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.INFO)
    file, images = exported_for_one(tmp_path / "m.onnx"), [blotches(seed=n) for n in range(2)]
    with deployrt.YOLOv8(file, trt_option()) as lone:
        assert lone.max_batch == 1
        expected = lone.batch_predict(images)
    with deployrt.YOLOv8(file, trt_option(max_batch_size=2)) as model:
        assert model.max_batch == 2
        for result, wanted in zip(model.batch_predict(images), expected, strict=True):
            assert_same_detections(result, wanted)
    monkeypatch.delattr(free_batch, "_check")
    option = option_for_job(load_spec(file, trt_option()), trt_option(), ENDLESS)
    assert option.trt_option.max_batch_size == 2
    assert not [record for record in caplog.records if record.name.startswith("onnx_ir")]


def test_the_run_catches_what_the_rules_let_through(trt_option, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "deployrt")
    monkeypatch.setattr(batched, "_is_per_image", lambda *arguments: True)
    spec = load_spec(exported_for_one(tmp_path / "m.onnx", tail=0), trt_option())
    assert option_for_job(spec, trt_option(), ENDLESS).trt_option.requested_batch_size is None
    assert "'output0' changes" in caplog.text


@pytest.mark.parametrize(
    ("operator", "weight", "attributes", "is_freed"),
    [
        ("Softmax", None, {"axis": 1}, True),
        ("Softmax", None, {"axis": -3}, False),
        ("Transpose", None, {"perm": [0, 2, 1]}, True),
        ("Transpose", None, {"perm": [1, 0, 2]}, False),
        ("ReduceMax", None, {"axes": [2]}, True),
        ("ReduceMax", None, {}, False),
        ("Reshape", [1, 2, 2], {}, True),
        ("Reshape", [2, 2], {}, False),
        ("Gather", [0], {"axis": 0}, False),
        ("Concat", np.ones((1, 1, 4), "f"), {"axis": 2}, False),
        ("MatMul", np.ones((4, 3), "f"), {}, True),
        ("Pow", np.ones((1, 1, 1, 4), "f"), {}, False),
        ("CumSum", 0, {}, False),
    ],
)
def test_operators_that_mix_images_keep_the_batch(tmp_path, operator, weight, attributes, is_freed):
    weights = {} if weight is None else {"w": weight}
    node = helper.make_node(operator, ["x", *weights], ["y"], **attributes)
    file = save_model(tmp_path / "m.onnx", [node], {"x": [1, 1, 4]}, {"y": None}, **weights)
    model = ir.load(file)
    assert batched.free_whole_batch(model) == is_freed
    assert (model.graph.inputs[0].shape[0] != 1) == is_freed
