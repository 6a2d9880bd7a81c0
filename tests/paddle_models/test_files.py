"""Damaged, mismatched and unusually laid out model files."""

import json
import os
import pickle
import shutil
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.paddle_cases import FORMATS
from support.paddle_runs import run
from support.tiny_models import option_for

import deployrt
from deployrt.errors import ModelError, UnsupportedModelError
from deployrt.formats.paddle import PaddleSource, find_program, reader
from deployrt.formats.paddle.schema import new_message
from deployrt.graph.serialize import to_bytes

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


@pytest.fixture
def copy_of(exported, tmp_path):
    def copy(file_format, name="conv_depthwise"):
        folder = shutil.copytree(exported(name, file_format).folder, tmp_path / "模型 目录")
        return folder / f"model.{file_format}", folder / "model.pdiparams"

    return copy


def graph_of(*files):
    return to_bytes(PaddleSource(*files).to_onnx())


DAMAGE = {
    "missing": lambda data: None,
    "empty": lambda data: b"",
    "cut in half": lambda data: data[: len(data) // 2],
    "last byte lost": lambda data: data.rstrip()[:-1],
    "LFS pointer": lambda data: LFS_POINTER,
    "web page": lambda data: b"<!DOCTYPE html><html>Not found</html>",
    "checkpoint": lambda data: pickle.dumps({"weight": [1.0] * 50}),
    "zeroed": lambda data: bytes(len(data)),
}


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("which", [0, 1], ids=["program", "weights"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_on_every_backend(copy_of, file_format, which, damage):
    files = copy_of(file_format)
    data = DAMAGE[damage](files[which].read_bytes())
    files[which].unlink()
    if data is not None:
        files[which].write_bytes(data)
    for backend in (None, "openvino", "onnxruntime", "paddle"):
        with pytest.raises(ModelError) as caught:
            deployrt.Runtime(option_for(backend, files[0], files[1]))
        assert str(files[which]) in str(caught.value)
        assert not isinstance(caught.value, UnsupportedModelError)


@pytest.mark.parametrize("file_format", FORMATS)
def test_swapped_files(copy_of, file_format):
    program, weights = copy_of(file_format)
    with pytest.raises(ModelError, match=r"model\.pdiparams holds weights"):
        deployrt.Runtime(option_for(None, weights, weights=program))
    with pytest.raises(ModelError, match="not a Paddle weights file"):
        deployrt.Runtime(option_for(None, program, weights=program))


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime", "paddle"])
def test_weights_of_another_model(exported, copy_of, backend):
    program, weights = copy_of("pdmodel")
    other = exported("conv").folder / "model.pdiparams"
    with pytest.raises(ModelError, match=r"does not belong to .* should be float32 \[8\]"):
        deployrt.Runtime(option_for(backend, program, other))
    weights.write_bytes(weights.read_bytes() * 2)
    with pytest.raises(ModelError, match="bytes are left"):
        deployrt.Runtime(option_for(backend, program))


@pytest.mark.parametrize("variable", ["x", "weights"])
@pytest.mark.parametrize("shape", [[1 << 20, 1 << 20], [1] * 50])
def test_absurd_declared_sizes(copy_of, variable, shape):
    program, _ = copy_of("pdmodel")
    message = new_message("Program")
    message.ParseFromString(program.read_bytes())
    for each in message.blocks[0].variables:
        if each.name == variable or (variable == "weights" and ".w_" in each.name):
            each.type.dense.tensor.shape[:] = shape
    program.write_bytes(message.SerializeToString())
    with pytest.raises(ModelError, match="the limit is"):
        PaddleSource(program).describe()


def test_an_absurd_size_in_the_weights_file_is_not_allocated(copy_of):
    program, weights = copy_of("pdmodel")
    header = new_message("Tensor")
    header.dtype, header.shape[:] = 5, [1 << 40]
    encoded = header.SerializeToString()
    weights.write_bytes(bytes(16) + struct.pack("<I", len(encoded)) + encoded)
    with pytest.raises(ModelError, match=str(1 << 40)):
        PaddleSource(program).describe()


def test_an_oversized_program_is_not_read(copy_of):
    program, _ = copy_of("pdmodel")
    os.truncate(program, reader.MAX_PROGRAM_BYTES + 1)
    with pytest.raises(ModelError, match="the limit for a Paddle program"):
        PaddleSource(program).describe()


@pytest.mark.parametrize("text", ['{"layers": []}', '{"a":' * 100_000, "[]"])
def test_json_of_another_kind(text):
    with pytest.raises(ModelError, match="not a Paddle program"):
        PaddleSource(text.encode()).describe()


def test_json_as_an_editor_saves_it(copy_of):
    program, weights = copy_of("json")
    before = graph_of(program)
    text = json.dumps(json.loads(program.read_text()), indent=2).replace("\n", "\r\n")
    assert graph_of(text.encode("utf-8-sig"), weights) == before


def test_folders_with_either_both_or_neither_format(exported, copy_of, caplog):
    old, _ = copy_of("pdmodel")
    folder, new = old.parent, old.with_suffix(".json")
    assert find_program(folder) == old
    shutil.copy(exported("conv_depthwise", "json").folder / "model.json", new)
    assert find_program(folder) == new
    old.unlink()
    assert PaddleSource(old).name == str(new)
    assert "model.json beside it is used" in caplog.text
    new.unlink()
    assert find_program(folder) is None
    with pytest.raises(ModelError, match="holds no Paddle model"):
        PaddleSource(folder)


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("stem", ["inference", "best_v1.2"])
def test_files_of_other_names(copy_of, file_format, stem):
    files = copy_of(file_format)
    before = graph_of(*files)
    for file in files:
        file.rename(file.with_stem(stem))
    assert graph_of(files[0].parent) == before


def test_several_models_in_a_folder(tmp_path):
    for name in ("a.pdmodel", "b.pdmodel"):
        (tmp_path / name).touch()
    with pytest.raises(ModelError, match=r"a\.pdmodel, b\.pdmodel"):
        find_program(tmp_path)


def test_the_layouts_of_paddle_1(exported, copy_of):
    program, weights = copy_of("pdmodel", "conv")
    folder, before = program.parent, graph_of(program)
    (name,) = reader.ProgramFile(program, "").program.weights
    program.rename(folder / "__model__")
    weights = weights.rename(folder / "__params__")
    assert graph_of(folder) == before
    weights = weights.rename(folder / name)
    assert graph_of(folder) == before
    _, feeds, results = exported("conv")
    np.testing.assert_allclose(run(folder, "paddle", feeds)[0], results[0], atol=1e-4)

    fingerprint = PaddleSource(folder).fingerprint()
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert PaddleSource(folder).fingerprint() != fingerprint
    escaping = "../".ljust(len(name), "w")
    data = (folder / "__model__").read_bytes().replace(name.encode(), escaping.encode())
    (folder / "__model__").write_bytes(data)
    with pytest.raises(ModelError, match="outside"):
        PaddleSource(folder).describe()


@pytest.mark.parametrize("file_format", FORMATS)
def test_buffers_and_pickles_give_the_same_graph(copy_of, file_format):
    files = copy_of(file_format)
    source = PaddleSource(*files)
    graph = to_bytes(source.to_onnx())
    assert graph_of(*(file.read_bytes() for file in files)) == graph
    assert len(pickle.dumps(source)) < 1000
    assert to_bytes(pickle.loads(pickle.dumps(source)).to_onnx()) == graph


def test_weights_are_not_copied(shared):
    folder = shared / "models" / "ppyoloe_plus_s"
    PaddleSource(folder).describe()  # Imports are not what is measured.
    tracemalloc.start()
    try:
        PaddleSource(folder).to_onnx()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (folder / "model.pdiparams").stat().st_size / 4


@pytest.mark.parametrize("file_format", FORMATS)
@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(data=st.data())
def test_changed_bytes_give_a_description_or_our_error(exported, file_format, data):
    folder = exported("for_paddle2onnx", file_format).folder
    files = [
        bytearray((folder / f"model.{end}").read_bytes()) for end in (file_format, "pdiparams")
    ]
    for _ in range(data.draw(st.integers(1, 3))):
        file = files[data.draw(st.integers(0, 9)) == 0]
        file[data.draw(st.integers(0, len(file) - 1))] = data.draw(
            st.sampled_from(b"\0\1\x7f\xff019")
        )
    try:
        assert PaddleSource(*map(bytes, files)).describe().outputs
    except ModelError as error:
        assert "buffer" in str(error)
