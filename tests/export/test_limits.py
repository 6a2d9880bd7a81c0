"""What a consumer would misread without a word, and what is not exported at all."""

import errno
import os
from dataclasses import replace

import numpy as np
import onnx
import pytest
from support.exports import IMAGE, crowd, feeds_for, given_outputs
from support.graphs import run
from support.tiny_models import option_for

import deployrt
from deployrt.errors import OptionError, UnsupportedModelError
from deployrt.export import export_model
from deployrt.export.bundle import export_bundle
from deployrt.export.trtexec import command_line
from deployrt.formats.onnx import OnnxSource
from deployrt.formats.store import ModelStore
from deployrt.formats.traced_batch import traced_batch
from deployrt.graph.opset import convert_opset
from deployrt.graph.serialize import to_bytes
from deployrt.vision.detection.decoder import BoxDecoder


@pytest.mark.parametrize("nms", ["none", "onnx"])
@pytest.mark.parametrize("target", ["tensorrt-10", "tensorrt-11"])
def test_tensorrt_gets_grid_sample_under_its_old_mode_names(tmp_path, target, nms):
    random = np.random.default_rng(0)
    spec = given_outputs(
        "boxes_scores",
        crowd(1, 3, 9),
        opset=16,
        steps='x = GridSample<mode="bilinear">(images, grid) also = Reshape(x, flat)',
        grid=random.uniform(-1, 1, (1, 5, 5, 2)).astype(np.float32),
        flat=[-1],
    )
    model = spec.store.source.to_onnx()
    convert_opset(model, 20)
    assert b"bilinear" not in to_bytes(model)
    spec = replace(spec, store=ModelStore(OnnxSource(to_bytes(model))))
    exported = onnx.load(export_model(spec, tmp_path / "a.onnx", target, nms).model_file)
    (sampler,) = [node for node in exported.graph.node if node.op_type == "GridSample"]
    assert exported.opset_import[0].version < 20
    assert {one.s for one in sampler.attribute if one.name == "mode"} <= {b"bilinear"}
    feeds = feeds_for(spec, random.integers(0, 256, IMAGE.shape, np.uint8))
    wanted = run(spec.store.source.to_onnx(), feeds)[-1]
    np.testing.assert_allclose(run(exported, feeds)[-1], wanted, atol=1e-3)


@pytest.mark.parametrize(
    ("metadata", "limit"),
    [
        ({"batch": "1", "args": "{'batch': 1, 'dynamic': True, 'nms': True}"}, 1),
        ({"batch": "4", "args": '{"nms": true}'}, 4),
        ({"batch": "many", "args": "{'nms': True}"}, 1),
        ({"batch": "1", "args": "{'nms': False, 'agnostic_nms': True}"}, None),
        ({}, None),
    ],
)
def test_the_batch_that_ultralytics_nms_was_traced_for(metadata, limit):
    assert traced_batch(metadata) == limit


@pytest.fixture
def traced():
    """Its batch size is open, and its metadata says that it answers for two images."""
    rows = np.float32([[[0, 0, 2, 2, 0.9, 1]]])
    spec = given_outputs("padded_rows", [rows])
    model = onnx.load_from_string(spec.store.source.file)
    onnx.helper.set_model_props(model, {"batch": "2", "args": "{'dynamic': True, 'nms': True}"})
    return replace(spec, store=ModelStore(OnnxSource(model.SerializeToString())))


def test_a_traced_nms_gets_no_more_images_from_a_backend_that_batches(traced, monkeypatch):
    monkeypatch.setattr("deployrt.runtime.network.batch_limits", lambda *arguments: (1, 8))
    with deployrt.Detector.from_spec(traced, option_for("onnxruntime")) as model:
        assert model.max_batch == 2


def test_a_traced_nms_is_not_exported_for_more_images(traced, tmp_path):
    for size in (-1, 3):
        with pytest.raises(OptionError, match="Use a batch size of 2"):
            export_model(traced, tmp_path / "a.onnx", batch_size=size)
    assert export_model(traced, tmp_path / "a.onnx", batch_size=2).inputs[0].shape[0] == 2


@pytest.mark.parametrize("export", [export_model, export_bundle])
def test_other_tasks_are_refused_by_name(tmp_path, export):
    class WithMasks(BoxDecoder):
        pass

    spec = given_outputs("boxes_scores", crowd(1, 3, 9))
    spec = replace(spec, family="YOLOv8Seg", decoder=WithMasks(**vars(spec.decoder)))
    with pytest.raises(UnsupportedModelError, match="is a YOLOv8Seg model"):
        export(spec, tmp_path / "a.onnx")
    assert not os.listdir(tmp_path)


def test_a_failure_between_two_renames_leaves_the_earlier_pair(tmp_path, monkeypatch):
    spec, rename = given_outputs("boxes_scores", crowd(1, 3, 9)), os.replace
    export_model(spec, tmp_path / "a.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def refuse_the_sidecar(source, target):
        if str(source).endswith(".json"):
            raise OSError(errno.EACCES, "Open in another program")
        rename(source, target)

    monkeypatch.setattr(os, "replace", refuse_the_sidecar)
    with pytest.raises(OptionError, match="another program"):
        export_model(spec, tmp_path / "a.onnx", nms="onnx")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("platform", "line"),
    [
        ("linux", r"trtexec '--onnx=C:\a\m.onnx' '--x=my m' '--y=R&D' --s=a:1x2,b:3"),
        ("win32", r'trtexec --onnx=C:\a\m.onnx "--x=my m" "--y=R&D" --s=a:1x2,b:3'),
    ],
)
def test_the_trtexec_line_suits_the_shell(platform, line):
    words = ["trtexec", r"--onnx=C:\a\m.onnx", "--x=my m", "--y=R&D", "--s=a:1x2,b:3"]
    assert command_line(words, platform) == line
