"""Networks of a few layers, which even TensorRT builds in seconds."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

import deployrt
from deployrt.chain import CANDIDATES


def save_model(path, nodes, inputs, outputs, **weights):
    """Inputs and outputs map each name to a shape, or to a shape and a type."""

    def described(tensors):
        pairs = {n: t if isinstance(t, tuple) else (t, "float32") for n, t in tensors.items()}
        return [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape
            )
            for name, (shape, kind) in pairs.items()
        ]

    initializers = [numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items()]
    graph = helper.make_graph(
        nodes, "main_graph", described(inputs), described(outputs), initializers
    )
    opset = helper.make_opsetid("", 13)
    onnx.save(helper.make_model(graph, opset_imports=[opset], ir_version=8), str(path))
    return path


def scaling_model(path, factor=2.0, shape=("N", 3, 8, 8)):
    """y = factor * x, as one Conv."""
    weight = (np.eye(3) * factor).astype(np.float32).reshape(3, 3, 1, 1)
    conv = helper.make_node("Conv", ["x", "w"], ["y"], kernel_shape=[1, 1])
    return save_model(path, [conv], {"x": list(shape)}, {"y": list(shape)}, w=weight)


def tiny_detector(path, batch="N", size=(64, 64), dtype="float32"):
    """A YOLOv8 head of three classes, whose boxes and scores follow the pixels."""
    spread = np.array([12, 12, 2, 2, 0.06, 0.06, 0.06])[:, None, None, None]
    weight = np.random.default_rng(0).normal(size=(7, 3, 8, 8)) * spread
    weight -= weight.mean(axis=(1, 2, 3), keepdims=True)
    nodes = []
    for stride, w in ((8, "w"), (16, "negated")):
        level = f"level{stride}"
        nodes.append(helper.make_node("Conv", ["images", w, "b"], [level], strides=[stride] * 2))
        nodes.append(helper.make_node("Reshape", [level, "flat"], [f"flat{stride}"]))
    nodes.append(helper.make_node("Concat", ["flat8", "flat16"], ["output0"], axis=2))
    anchors = size[0] * size[1] * 5 // 256 if isinstance(size[0], int) else "A"
    return save_model(
        path,
        nodes,
        {"images": ([batch, 3, *size], dtype)},
        {"output0": ([batch, 7, anchors], dtype)},
        w=weight.astype(dtype),
        negated=-weight.astype(dtype),
        b=np.array([32, 32, 20, 20, 0.2, 0.2, 0.2], dtype),
        flat=np.array([0, 7, -1]),
    )


def blotches(height=48, width=80, seed=0):
    """An image in which the tiny detector finds things at any size."""
    coarse = np.random.default_rng(seed).integers(0, 256, (24, 24, 3), np.uint8)
    return np.ascontiguousarray(
        coarse[np.arange(height) * 24 // height][:, np.arange(width) * 24 // width]
    )


def option_for(backend, model=None, weights="", **fields):
    """An option that allows this backend alone, or with ``None`` the whole chain."""
    option = deployrt.RuntimeOption()
    if backend is not None:
        option = CANDIDATES[backend].pin(option)
    if model is not None:
        option.set_model_path(str(model), str(weights))
    for name, value in fields.items():
        setattr(option if hasattr(option, name) else option.trt_option, name, value)
    return option


def assert_same_detections(result, expected, tolerance=1e-3):
    assert result.label_ids == expected.label_ids
    np.testing.assert_allclose(result.scores_array, expected.scores_array, atol=tolerance / 10)
    np.testing.assert_allclose(
        result.boxes_array, expected.boxes_array, rtol=1e-4, atol=tolerance * 10
    )
