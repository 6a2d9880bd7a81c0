import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.networks import parse, run_source, save

from deployrt.errors import ModelError
from deployrt.formats.onnx import OnnxSource
from deployrt.tensors import TensorSpec

ONES = np.ones((1, 3), np.float32)


def adder(**metadata):
    proto = parse("g (float[N, 3] x) => (float[N, 3] y) { y = Add(x, w) }", **metadata)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "w"))
    return proto


def with_external_data(path, location, **entries):
    proto = adder()
    (tensor,) = proto.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(exist_ok=True)
    return OnnxSource(save(proto, path))


def test_a_path_and_a_buffer_are_the_same_model(tmp_path):
    path = save(adder(author="someone", location="Paris"), tmp_path / "模型 1.onnx")
    sources = OnnxSource(path), OnnxSource(path.read_bytes())
    assert sources[0].fingerprint() == sources[1].fingerprint()
    for source in map(pickle.loads, map(pickle.dumps, sources)):
        info = source.describe()
        assert (info.inputs, info.outputs) == tuple((TensorSpec(n, (-1, 3)),) for n in "xy")
        assert info.metadata == {"author": "someone", "location": "Paris"}
        assert run_source(source, x=ONES)[0].tolist() == [[2, 3, 4]]


def test_weights_listed_as_inputs_are_not_inputs():
    proto = adder()
    proto.ir_version = 3
    proto.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [3]))
    source = OnnxSource(proto.SerializeToString())
    assert [tensor.name for tensor in source.describe().inputs] == ["x"]
    assert run_source(source, x=ONES)[0].tolist() == [[2, 3, 4]]


def test_an_undeclared_output_shape_is_worked_out():
    proto = adder()
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    assert OnnxSource(proto.SerializeToString()).describe().outputs[0].shape == (-1, 3)


@pytest.mark.parametrize("location", ["weights.bin", "权重 " + "w" * 200])
def test_external_data_is_loaded_and_fingerprinted(location, tmp_path):
    (tmp_path / location).write_bytes(np.float32([0, 5, 6, 7]).tobytes())
    source = with_external_data(tmp_path / "model.onnx", location, offset=4)
    before = source.fingerprint()
    assert run_source(source, x=ONES)[0].tolist() == [[6, 7, 8]]
    (tmp_path / location).write_bytes(np.float32([0, 5, 6, 8]).tobytes())
    assert source.fingerprint() != before


def test_a_store_of_linked_blobs_works(tmp_path):
    with_external_data(tmp_path / "blobs" / "a1", "weights.bin")
    (tmp_path / "blobs" / "b2").write_bytes(ONES.tobytes())
    (tmp_path / "snapshot").mkdir()
    for name, blob in (("model.onnx", "a1"), ("weights.bin", "b2")):
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    assert run_source(OnnxSource(tmp_path / "snapshot" / "model.onnx"), x=ONES)[0].sum() == 6


@pytest.mark.parametrize("location", ["../other.bin", "{}/other.bin", "link.bin", "up/other.bin"])
def test_external_data_cannot_leave_the_folder(location, tmp_path):
    (tmp_path / "other.bin").write_bytes(ONES.tobytes())
    source = with_external_data(tmp_path / "model" / "model.onnx", location.format(tmp_path))
    (tmp_path / "model" / "link.bin").symlink_to(tmp_path / "other.bin")
    (tmp_path / "model" / "up").symlink_to(tmp_path)
    before = source.fingerprint()
    (tmp_path / "other.bin").write_bytes(bytes(12))
    assert source.fingerprint() == before
    with pytest.raises(ModelError, match=r"model\.onnx .* outside its folder"):
        source.to_onnx()


@pytest.mark.parametrize(
    ("location", "offset", "message"),
    [
        ("absent.bin", 0, "needs the weights file 'absent.bin'"),
        ("pipe", 0, "needs the weights file 'pipe'"),
        ("a\0b", 0, "asks for weights"),
        ("weights.bin", 4, r"weights\.bin is cut short"),
        ("weights.bin", -4, r"weights\.bin is cut short"),
    ],
)
def test_bad_external_data_is_named(location, offset, message, tmp_path):
    (tmp_path / "weights.bin").write_bytes(ONES.tobytes())
    os.mkfifo(tmp_path / "pipe")
    source = with_external_data(tmp_path / "model.onnx", location, offset=offset)
    source.fingerprint()
    with pytest.raises(ModelError, match=message):
        source.describe()
    with pytest.raises(ModelError, match="Load it by its path"):
        OnnxSource(source.file.read_bytes()).describe()


def test_the_fingerprint_imports_no_graph_library(tmp_path):
    (tmp_path / "weights.bin").write_bytes(ONES.tobytes())
    source = with_external_data(tmp_path / "model.onnx", "weights.bin")
    script = (
        "import sys, deployrt.formats.detr, deployrt.formats.wts, deployrt.formats.onnx as o\n"
        "print(o.OnnxSource(sys.argv[1]).fingerprint(), {'onnx', 'onnx_ir'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, source.file], text=True)
    assert printed.split() == [source.fingerprint(), "set()"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<html>Not found</html>", "not an ONNX model"),
        (b"PK\x03\x04" + bytes(40), "PyTorch checkpoint"),
    ],
)
def test_foreign_files_are_named(content, message, tmp_path):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=message) as caught:
        OnnxSource(tmp_path / "model.onnx").describe()
    assert "model.onnx" in str(caught.value)


def test_every_cut_is_refused():
    content = adder().SerializeToString()
    for length in range(len(content)):
        with pytest.raises(ModelError):
            OnnxSource(content[:length]).describe()


def set_dims(dims):
    def change(graph):
        graph.initializer[0].dims[:] = dims

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (set_dims([10**6, 10**6]), "'w' declares the shape"),
        (set_dims([-3]), "'w' declares the shape"),
        (set_dims([2**30]), "declares 4294967296 bytes"),
        (set_dims([4]), "'w' of shape .4. needs 16 bytes but holds 12"),
        (lambda g: setattr(g.input[0].type.tensor_type.shape.dim[1], "dim_value", 2**40), "'x'"),
        (lambda g: setattr(g.initializer[0], "data_type", 99), "unknown type 99"),
        (lambda g: g.initializer.pop(), "'w' but never defines it"),
        (lambda g: g.node[0].input.append("y"), "malformed"),
    ],
)
def test_impossible_declarations_are_refused(change, message):
    proto = adder()
    change(proto.graph)
    with pytest.raises(ModelError, match=message):
        OnnxSource(proto.SerializeToString()).describe()


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), min_size=1, max_size=2))
def test_any_damage_gives_a_model_or_a_model_error(changes):
    content = bytearray(adder(names="a").SerializeToString())
    for place, value in changes:
        content[place % len(content)] = value
    try:
        info = OnnxSource(bytes(content)).describe()
    except ModelError as error:
        assert "in memory" in str(error)
    else:
        texts = [*info.metadata, *info.metadata.values(), *(t.name for t in info.outputs)]
        assert info.outputs and all(isinstance(text, str) for text in texts)
