"""Writing a bundle. tests/board runs them."""

import errno
import hashlib
import json
import os
from dataclasses import replace

import numpy as np
import onnx
import pytest
from support.exports import IMAGE, crowd, given_outputs
from support.tiny_models import blotches, option_for, tiny_detector

import deployrt
from deployrt.board.infer import Detector
from deployrt.cli import main
from deployrt.errors import OptionError, UnsupportedModelError
from deployrt.export import files
from deployrt.export.bundle import export_bundle
from deployrt.formats.onnx import OnnxSource
from deployrt.formats.store import ModelStore
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, Permute, Resize, WarpAffine


@pytest.fixture(scope="module")
def spec():
    return given_outputs("boxes_scores", crowd(1, 3, 9))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def settings_in(folder):
    return json.loads((folder / "bundle.json").read_text("ascii"))


def with_steps(steps, **constants):
    """A detector whose scores pass through ``steps``, from "given" to "x"."""
    boxes, scores = crowd(1, 4, 4)
    steps = f"given = Add(offset, scores) {steps} also = Identity(x)"
    spec = given_outputs("boxes_scores", [boxes], steps=steps, scores=scores, **constants)
    model = onnx.load_from_string(spec.store.source.file)
    model.graph.output[-1].CopyFrom(onnx.helper.make_tensor_value_info("also", 1, ["N", 4, 4]))
    return replace(
        spec,
        store=ModelStore(OnnxSource(model.SerializeToString())),
        decoder=replace(spec.decoder, outputs=("out0", "also")),
    )


def test_the_command_writes_a_bundle_with_the_settings_asked_for(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_detector("tiny.onnx", size=("H", "W"))
    words = "export tiny.onnx --target tensorrt-8.2 --device jetson-nano --bundle new/nano"
    assert main(f"{words} --size 64x96 --conf 0.4 --keep-top-k 5 --fp16".split()) == 0
    assert "python3 infer.py --image" in capsys.readouterr().out
    folder = tmp_path / "new" / "nano"
    record = settings_in(folder)
    assert (record["version"], record["fp16"], record["nms"]["score_threshold"]) == (1, True, 0.4)
    assert record["preprocessing"]["canvas"] == [64, 96]
    assert len(Detector(folder, device="cpu").predict(blotches())) == 5
    for line in (folder / "SHA256SUMS").read_text().splitlines():
        digest, name = line.split("  ")
        assert hashlib.sha256((folder / name).read_bytes()).hexdigest() == digest
    for flags, message in (("--nms onnx", "runs NMS itself"), ("--target tensorrt-10", "8.2 or")):
        assert main(["export", "tiny.onnx", "--bundle", "other", *flags.split()]) == 2
        assert message in capsys.readouterr().err and not os.path.exists("other")


def test_an_fp16_file_keeps_its_types(tmp_path):
    file = tiny_detector(tmp_path / "half.onnx", dtype="float16")
    with deployrt.load(file, option_for("onnxruntime")) as ours:
        model = Detector(export_bundle(ours, tmp_path / "bundle").folder, device="cpu")
        assert str(model.predict(blotches())) == str(ours.predict(blotches()))
    assert model.backend.endswith("FP16")


def test_replaces_its_own_files_and_leaves_the_rest(spec, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "a.engine").write_text("slow to make")
    (tmp_path / "app.py").write_text("mine")
    before = contents(tmp_path)
    export_bundle(spec, tmp_path)
    export_bundle(given_outputs("boxes_scores", crowd(1, 3, 1)), tmp_path, keep_top_k=2)
    assert len(Detector(tmp_path, device="cpu").predict(IMAGE, 0)) == 2
    assert before.items() <= contents(tmp_path).items() and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize(
    "name", ["infer.py", "model.onnx", "bundle.json", "SHA256SUMS", "bundle_runner/nms.py"]
)
def test_a_file_that_the_user_wrote_or_edited_stops_it(spec, tmp_path, name, earlier):
    if earlier:
        export_bundle(spec, tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(OptionError, match=f"would replace .*{name}"):
        export_bundle(spec, tmp_path, keep_top_k=2)
    assert contents(tmp_path) == before


def test_its_input_and_a_file_named_as_the_folder_are_kept(tmp_path):
    spec = given_outputs("boxes_scores", crowd(1, 3, 9), file=tmp_path / "model.onnx")
    before = contents(tmp_path)
    for folder, message in ((tmp_path, "own input"), (tmp_path / "model.onnx", "not a folder")):
        with pytest.raises(OptionError, match=message):
            export_bundle(spec, folder)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_bundle(spec, tmp_path, monkeypatch):
    export_bundle(spec, tmp_path)
    before, write = contents(tmp_path), files.write_atomically

    def fail_on_the_runner(path, data):
        if b"import sys" in data:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, data)

    monkeypatch.setattr(files, "write_atomically", fail_on_the_runner)
    with pytest.raises(OptionError, match="No space left"):
        export_bundle(spec, tmp_path, keep_top_k=2)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ("x = Round(given)", "the Round node"),
        ("x = Gather<axis=2>(given, order)", "has a negative index"),
        ("top = ReduceMax<keepdims=0>(images) x = Clip(given, , top)", "computes its upper limit"),
        ('x = Pad<mode="edge">(given, pads)', "adds more than zeros"),
        ("x = Pad(given, pads)", None),
    ],
)
def test_what_tensorrt_8_0_lacks_is_noted_and_recorded(tmp_path, steps, problem):
    spec = with_steps(steps, order=[-1, 0, 1, 2], pads=[0, 0, 1, 0, 0, -1])
    notes = export_bundle(spec, tmp_path).notes
    assert [problem in note and "4.6.1" in note for note in notes] == [True] * bool(problem)
    assert settings_in(tmp_path)["network"]["oldest_tensorrt"] == [8, 2 if problem else 0]


def test_what_the_runner_cannot_run_is_refused_by_name(spec, tmp_path):
    def preprocessed(*steps):
        return replace(spec, preprocessing=Preprocessing((*steps, Permute())))

    int8 = "q = QuantizeLinear(given, scale) x = DequantizeLinear(q, scale)"
    for model, message in (
        (given_outputs("padded_rows", [np.ones((1, 2, 6), np.float32)]), "padded_rows"),
        (preprocessed(WarpAffine(input_h=4, input_w=4)), "step WarpAffine"),
        (preprocessed(Resize((4, 4))), "follows the image's"),
        (preprocessed(NormalizeImage(), Resize((4, 4), False)), "NormalizeImage, Resize"),
        (with_steps(int8, scale=np.float32(0.1)), "QuantizeLinear node .* INT8"),
    ):
        with pytest.raises(UnsupportedModelError, match=message):
            export_bundle(model, tmp_path)
    assert not os.listdir(tmp_path)
