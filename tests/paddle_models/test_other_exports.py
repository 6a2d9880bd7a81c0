"""Quantised, static-graph and newer exports, on programs that are written here field by field."""

import json
import struct
import subprocess
import sys

import numpy as np
import pytest
from support.graphs import noise, run
from support.tiny_models import option_for

import deployrt
from deployrt.configs.infer_cfg import read_infer_cfg
from deployrt.errors import ModelError, UnsupportedModelError
from deployrt.formats.paddle import PaddleSource, external, pir, versions
from deployrt.formats.paddle.schema import DENSE_TENSOR, DTYPES, new_message
from deployrt.formats.rewired import RewiredSource, Rewiring
from deployrt.vision.loader import load_spec

CODES = {name: code for code, name in DTYPES.items()}
STATIC_CONFIG = """
arch: YOLO
Preprocess:
- {type: Resize, target_size: 8, max_size: 0, image_shape: [8, 8], interp: 2, use_cv2: true}
- {type: Normalize, mean: [0.5, 0.5, 0.5], std: [0.2, 0.2, 0.2], is_channel_first: false}
- {type: Permute, to_bgr: false, channel_first: true}
label_list: [only]
"""


def write_program(folder, tensors, inputs, outputs, operators, weights=None, inner=()):
    """``tensors`` gives shapes, or shapes and types. An operator is a type, its input and output
    slots, and its attributes. ``inner`` are the types in a second block."""
    weights, program = weights or {}, new_message("Program")
    block = program.blocks.add()
    for name, declared in tensors.items():
        shape, dtype = declared if isinstance(declared, tuple) else (declared, "float32")
        variable = block.variables.add(name=name, persistable=name in weights)
        variable.type.kind, tensor = DENSE_TENSOR, variable.type.dense.tensor
        tensor.dtype, tensor.shape[:] = CODES[dtype], shape
    feeds = [("feed", {}, {"Out": name}, {"col": place}) for place, name in enumerate(inputs)]
    fetches = [("fetch", {"X": name}, {}, {"col": place}) for place, name in enumerate(outputs)]
    for kind, reads, writes, attributes in (*feeds, *operators, *fetches):
        operator = block.operators.add(type=kind)
        for slots, given in ((operator.inputs, reads), (operator.outputs, writes)):
            for slot, name in given.items():
                slots.add(name=slot, variables=[name])
        for name, value in attributes.items():
            code, field = {int: (0, "int"), list: (3, "ints"), bool: (6, "bool")}[type(value)]
            operator.attributes.add(name=name, kind=code, **{field: value})
    for kind in inner:
        program.blocks.add().operators.add(type=kind)
    (folder / "model.pdmodel").write_bytes(program.SerializeToString())
    with (folder / "model.pdiparams").open("wb") as file:
        for _, array in sorted(weights.items()):
            header = new_message("Tensor")
            header.dtype, header.shape[:] = CODES[array.dtype.name], array.shape
            file.write(bytes(16) + struct.pack("<I", header.ByteSize()))
            file.write(header.SerializeToString() + array.tobytes())
    return folder


def quantised(folder, filters, ranges, **attributes):
    """Its declarations disagree with the weights as those of Paddle's quantiser do."""
    per_tensor = {"quant_axis": -1, **attributes}
    operators = [
        ("quantize_linear", {"X": "x", "Scale": "range"}, {"Y": "q"}, per_tensor),
        ("dequantize_linear", {"X": "q", "Scale": "range"}, {"Y": "real"}, per_tensor),
        ("dequantize_linear", {"X": "w", "Scale": "ranges"}, {"Y": "filters"}, {"quant_axis": 1}),
        ("matmul_v2", {"X": "real", "Y": "filters"}, {"Out": "y"}, {}),
    ]
    tensors = {"x": [5, 3], "q": [5, 3], "real": [5, 3], "w": [3, 2], "filters": [3, 2]}
    tensors |= {"y": [5, 2], "range": [1], "ranges": [2]}
    weights = {"w": filters, "ranges": ranges.reshape(2, 1), "range": np.array(1.5, np.float32)}
    return PaddleSource(write_program(folder, tensors, ["x"], ["y"], operators, weights))


@pytest.mark.parametrize("observes", [False, True])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_int8_operators_compute_as_paddles_do(dtype, observes, tmp_path):
    filters, ranges = np.array([[127, 0], [-64, 0], [3, 0]], dtype), np.float32([0.7, 0])
    x = noise(5, 3) * 2
    seen = x if observes else np.clip(np.rint(x / 1.5 * 127), -128, 127) * 1.5 / 127
    (y,) = run(quantised(tmp_path, filters, ranges, only_observer=observes).to_onnx(), {"x": x})
    np.testing.assert_allclose(y, seen @ (filters * ranges / 127), atol=1e-5)


def test_what_is_not_int8_is_not_read_as_int8(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle2onnx", None)
    filters, ranges = np.full((3, 2), 0.5, np.float32), np.float32([1, 1])
    with pytest.raises(UnsupportedModelError, match="not INT8 values"):
        quantised(tmp_path, filters, ranges).to_onnx()
    with pytest.raises(UnsupportedModelError, match="it is not INT8"):
        quantised(tmp_path, filters * 2, ranges, bit_length=4).to_onnx()
    with pytest.raises(ModelError, match="does not belong"):
        quantised(tmp_path, filters[:2], ranges).to_onnx()


def static_export(folder):
    """Its one box is (0, 0) to the photo's (height, width), from the input ``im_size``."""
    operators = [
        ("cast", {"X": "im_size"}, {"Out": "size"}, {"in_dtype": 2, "out_dtype": 5}),
        ("matmul_v2", {"X": "size", "Y": "spread"}, {"Out": "box"}, {}),
        ("elementwise_add", {"X": "box", "Y": "score"}, {"Out": "rows"}, {"axis": -1}),
    ]
    tensors = {"image": [1, 3, 8, 8], "im_size": ([1, 2], "int32"), "size": [1, 2]}
    tensors |= {"spread": [2, 6], "score": [1, 6], "box": [1, 6], "rows": [1, 6]}
    weights = {"spread": np.eye(2, 6, 4, np.float32), "score": np.eye(1, 6, 1, np.float32)}
    (folder / "infer_cfg.yml").write_text(STATIC_CONFIG)
    write_program(folder, tensors, ["image", "im_size"], ["rows"], operators, weights)
    (folder / "model.pdmodel").rename(folder / "__model__")
    return (folder / "model.pdiparams").rename(folder / "__params__")


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_static_graph_export_gets_the_photos_own_size(backend, tmp_path):
    with deployrt.load(static_export(tmp_path), option_for(backend)) as model:
        assert type(model) is deployrt.YOLOv3
        for size in ((404, 641), (1, 3), (1079, 4093)):
            assert model.predict(np.zeros((*size, 3), np.uint8)).boxes == [[0, 0, *size]]


def test_the_original_feeds_hold_that_size_too(tmp_path):
    source = RewiredSource(PaddleSource(static_export(tmp_path).parent), Rewiring(im_size=True))
    shape, size = np.float32([[8, 8]]), [[404, 641]]
    feeds = source.original_feeds({"im_shape": shape, "scale_factor": shape / np.float32(size)})
    assert {name: array.tolist() for name, array in feeds.items()} == {"im_size": size}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("YOLO", "SSD", "static-graph export of SSD"),
        ("max_size: 0", "max_size: 1333", "max_size: 0"),
        ("use_cv2: true", "use_cv2: false", "use_cv2"),
        ("to_bgr: false", "to_bgr: true", "to_bgr"),
    ],
)
def test_static_steps_that_would_give_other_boxes_are_refused(old, new, message, tmp_path):
    (tmp_path / "infer_cfg.yml").write_text(STATIC_CONFIG.replace(old, new))
    with pytest.raises(ModelError, match=message):
        read_infer_cfg(tmp_path / "infer_cfg.yml")


def test_a_yolo_in_paddles_format_takes_its_names_from_beside_it(tmp_path):
    (folder := tmp_path / "inference_model").mkdir()
    (tmp_path / "metadata.yaml").write_text("task: detect\nnames: {0: cat, 1: no}\n")
    reshape = ("reshape2", {"X": "x0"}, {"Out": "y"}, {"shape": [1, -1, 6]})
    tensors = {"x0": [1, 3, 64, 64], "y": [1, 2048, 6]}
    write_program(folder, tensors, ["x0"], ["y"], [reshape])
    spec = load_spec(tmp_path / "metadata.yaml", layout="yolov8_transposed")
    assert (spec.family, spec.labels) == ("YOLOv8", ("cat", "no"))


def test_operators_inside_branches_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle2onnx", None)
    loop = ("while", {"X": "x"}, {"Out": "y"}, {})
    write_program(tmp_path, {"x": [1], "y": [1]}, ["x"], ["y"], [loop], inner=["relu", "lgamma"])
    with pytest.raises(UnsupportedModelError, match=r"cannot convert: lgamma, while\."):
        PaddleSource(tmp_path).to_onnx()


def json_program(version, operators=()):
    program = {"regions": [{"blocks": [{"ops": list(operators)}]}]}
    document = {"base_code": {"magic": "pir", "version": version}, "program": program}
    return pir.read(json.dumps(document).encode())


def test_so_are_those_of_a_json_program():
    def holding(kind, *inner):
        return {"#": kind, "I": [], "O": [], "regions": [{"blocks": [{"ops": list(inner)}]}]}

    branch = holding("1.if", holding("1.while", holding("1.digamma")), holding("2.yield"))
    assert json_program(2, [branch]).inner_types == {"while", "digamma"}


@pytest.mark.parametrize(
    ("version", "installed", "writer"),
    [(4, "3.1.1", "by Paddle 3.3"), (9, "3.3.1", "later than 3.3"), (2, "3.1.1", None)],
)
def test_a_newer_export_names_both_versions(version, installed, writer, monkeypatch):
    monkeypatch.setattr(versions, "_installed_paddle", lambda: installed)
    gap = versions.version_gap(json_program(version))
    assert (writer in gap and f"Paddle {installed} is installed" in gap) if writer else not gap


@pytest.mark.parametrize(
    ("cause", "quoted"),
    [
        ("[ERROR] Due to the unsupported operators, it is aborted.", "unsupported operators"),
        ("terminate called\n  what():  slope is not a FloatAttribute", "not a FloatAttribute"),
        ("Start parsing", "status -6"),
    ],
)
def test_an_abort_is_reported_by_its_cause(cause, quoted, tmp_path, monkeypatch):
    banner = (
        "C++ Traceback (most recent call last):\n0 ErrorHandler\nError Message Summary:\n"
        "FatalError: `Process abort signal` is detected by the operating system."
    )
    ended = subprocess.CompletedProcess([], -6, f"{cause}\n{banner}".encode())
    monkeypatch.setattr(external.subprocess, "run", lambda *_, **__: ended)
    monkeypatch.setattr(external.importlib.util, "find_spec", bool)
    monkeypatch.setattr(versions, "_installed_paddle", lambda: "3.1.1")
    with pytest.raises(UnsupportedModelError, match=rf"{quoted}.*Paddle 3\.3.*3\.1\.1") as caught:
        external.convert_with_paddle2onnx(tmp_path / "m", tmp_path / "w", json_program(4), "No")
    assert "abort signal" not in str(caught.value)
