import errno
import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.exports import IMAGE, crowd, given_outputs

import deployrt
from deployrt.cli import main
from deployrt.errors import ModelError, OptionError, UnsupportedModelError
from deployrt.export import export_model, files
from deployrt.vision.sidecar import has_sidecar, sidecar_spec


@pytest.fixture
def spec(tmp_path):
    return given_outputs("boxes_scores", crowd(1, 3, 9), file=tmp_path / "input.onnx")


@pytest.fixture
def pair(spec, tmp_path):
    return export_model(spec, tmp_path / "模型 目录" / "v1.2.onnx", "tensorrt-10", "trt-plugin")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_pair_holds_the_whole_detector(spec, pair):
    assert sorted(os.listdir(pair.model_file.parent)) == ["v1.2.deployrt.json", "v1.2.onnx"]
    assert has_sidecar(pair.model_file)
    assert not has_sidecar(spec.store.source.file)
    loaded = pickle.loads(pickle.dumps(sidecar_spec(pair.model_file)))
    assert loaded == replace(spec, store=loaded.store, settings=pair.nms)
    record = json.loads(pair.sidecar_file.read_text("ascii"))
    assert record["export"]["notes"] == list(pair.notes)
    assert record["outputs"][0] == {"name": "num_detections", "shape": [1, 1], "dtype": "int32"}


def test_an_export_is_repeatable_and_can_be_exported_again(spec, pair, tmp_path):
    before = contents(tmp_path)
    export_model(spec, pair.model_file, "tensorrt-10", "trt-plugin")
    assert contents(tmp_path) == before
    again = export_model(pair.model_file, tmp_path / "again.onnx", nms="onnx")
    with deployrt.load(pair.model_file) as first, deployrt.load(again.model_file) as second:
        assert len(first.predict(IMAGE)) > 0
        assert first.predict(IMAGE) == second.predict(IMAGE)


def test_a_loaded_detector_is_exported_with_its_present_settings(pair, tmp_path):
    with deployrt.load(pair.model_file) as model:
        model.nms = replace(model.nms, score_threshold=np.float32(0.75), keep_top_k=np.int64(2))
        done = deployrt.export_model(model, tmp_path / "a.onnx", nms="onnx")
    assert sidecar_spec(done.model_file).settings == model.nms


def test_a_warm_load_imports_no_graph_library(pair):
    code = (
        "import sys; from deployrt.vision.sidecar import sidecar_spec;"
        "sidecar_spec(sys.argv[1]).store.info; print('onnx' in sys.modules)"
    )
    assert sidecar_spec(pair.model_file).store.info.outputs
    command = [sys.executable, "-c", code, pair.model_file]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("harm", ["swapped", "cut"])
def test_a_sidecar_of_another_model_is_detected(pair, tmp_path, harm):
    other = given_outputs("boxes_scores", crowd(1, 3, 9, seed=1))
    data = export_model(
        other, tmp_path / "b.onnx", "tensorrt-10", "trt-plugin"
    ).model_file.read_bytes()
    pair.model_file.write_bytes(data if harm == "swapped" else pair.model_file.read_bytes()[:-9])
    with pytest.raises(ModelError, match=r"v1\.2\.deployrt\.json belongs to another model"):
        deployrt.load(pair.model_file)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("version", 2, "version 2.*Upgrade"),
        ("version", "1", "version"),
        ("format", "other", "not written by deployrt"),
        ("labels", [1], "labels"),
        ("preprocessing", [{"type": "Blur"}], "Blur"),
        ("nms.method", "soft", "soft"),
        ("nms.score_threshold", "0.5", "score_threshold"),
        ("nms.score_threshold", 10**400, "damaged"),
        ("nms.multi_label", "false", "multi_label"),
        ("nms.conf", 0.5, "no setting 'conf'"),
        ("head.layout", "yolov9", "yolov9"),
        ("head.outputs", ["out0"], "1 outputs"),
        ("head.outputs", ["out0", "nothing"], "'nothing'"),
        ("head", None, "head"),
    ],
)
def test_a_damaged_sidecar_is_named_with_its_fault(pair, key, value, message):
    record = json.loads(pair.sidecar_file.read_text())
    section, _, key = key.rpartition(".")
    (record[section] if section else record)[key] = value
    pair.sidecar_file.write_text(json.dumps(record))
    with pytest.raises(ModelError, match=message) as caught:
        deployrt.load(pair.model_file)
    assert str(pair.sidecar_file) in str(caught.value)


@pytest.mark.parametrize("text", ["", "{", "[]", "[" * 100_000], ids=len)
def test_a_sidecar_that_is_no_json_record_is_refused(pair, text):
    pair.sidecar_file.write_text(text)
    with pytest.raises(ModelError, match=r"deployrt\.json"):
        sidecar_spec(pair.model_file)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sidecar_may_be_edited_and_saved_by_any_editor(pair, encoding):
    record = json.loads(pair.sidecar_file.read_text())
    record["nms"]["score_threshold"] = 0
    text = json.dumps(record, indent=4, ensure_ascii=False)
    pair.sidecar_file.write_text(text, encoding, newline="\r\n")
    loaded = sidecar_spec(pair.model_file)
    assert (loaded.labels, loaded.settings.score_threshold) == (("cat", "犬", "no"), 0)


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_the_input_is_never_overwritten(spec, tmp_path, link):
    output = tmp_path / ".." / tmp_path.name / ("other.onnx" if link else "input.onnx")
    if link:
        link(tmp_path / "input.onnx", output)
    before = contents(tmp_path)
    with pytest.raises(OptionError, match="own input"):
        export_model(spec, output)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_pair(spec, pair, tmp_path, monkeypatch):
    write = files.write_atomically

    def fail_on_the_second(path, data):
        if data.startswith(b"{"):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, data)

    before = contents(tmp_path)
    monkeypatch.setattr(files, "write_atomically", fail_on_the_second)
    with pytest.raises(OptionError, match=r"v1\.2\.onnx: No space left"):
        export_model(spec, pair.model_file)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "tensorrt-9"}, "tensorrt-8.2, tensorrt-8.5"),
        ({"nms": True}, "none, onnx, trt-plugin"),
        ({"nms": "trt-plugin"}, "onnxruntime has no TensorRT plugins"),
        ({"nms": "trt-plugin", "target": "tensorrt-11", "plugin": "batched"}, "has no BatchedNMS"),
        ({"plugin": "batched"}, "trt-plugin"),
        ({"device": "jetson-nano", "target": "tensorrt-10"}, "stops at TensorRT 8.2"),
        ({"batch_size": 0}, "batch size"),
        ({"conf_threshold": 50}, "from 0 to 1"),
        ({"conf_threshold": "high"}, "number"),
        ({"nms": "onnx", "keep_top_k": 0}, "detect nothing"),
        ({"output": "model.engine"}, r"ends in \.onnx"),
        ({"output": "input.onnx/a.onnx"}, "Cannot write"),
    ],
)
def test_bad_arguments_write_nothing(spec, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OptionError, match=message):
        export_model(spec, **{"output": "a.onnx", **arguments})
    assert os.listdir() == ["input.onnx"]


def test_a_fixed_batch_is_kept_and_cannot_be_changed(tmp_path):
    spec = given_outputs("boxes_scores", crowd(2, 3, 9), batch=2)
    assert export_model(spec, tmp_path / "a.onnx").inputs[0].shape == (2, 3, 4, 4)
    with pytest.raises(OptionError, match="fixes the batch size of 'images' at 2"):
        export_model(spec, tmp_path / "a.onnx", batch_size=-1)


@pytest.mark.parametrize(
    ("steps", "refused_by", "taken_by", "message"),
    [
        ("i = NonZero(images) x = Cast<to=1>(i)", "8.2", "8.5", "NonZero"),
        ("b = Less(images, images) i = Xor(b, b) x = Cast<to=1>(i)", "8.2", "8.5", "Xor"),
        ("q, s, z = DynamicQuantizeLinear(images) x = Cast<to=1>(q)", "10", "11", "DynamicQ"),
        ("w = Relu(images) x = Conv(images, w)", "8.2", "8.5", "weights"),
        ('x = Resize<mode="cubic">(images, , scales)', "8.2", "8.5", "cubic"),
        ("t = Tile(zero, many) x, i = TopK(t, k)", "11", None, "4000 values"),
    ],
)
def test_what_a_parser_would_refuse_is_refused_here(tmp_path, steps, refused_by, taken_by, message):
    constants = {
        "flat": [-1],
        "scales": np.float32([1, 1, 2, 2]),
        "many": [1, 1, 1, 5000],
        "k": [4000],
    }
    steps += " also = Reshape(x, flat)"
    spec = given_outputs("boxes_scores", crowd(1, 3, 9), steps=steps, **constants)
    with pytest.raises(UnsupportedModelError, match=message) as caught:
        export_model(spec, tmp_path / "a.onnx", f"tensorrt-{refused_by}")
    assert not os.listdir(tmp_path)
    target = f"tensorrt-{taken_by}" if taken_by else "onnxruntime"
    assert str(caught.value).endswith(f"is {target}.")
    assert export_model(spec, tmp_path / "a.onnx", target, "onnx").outputs[-1].name == "also"


def test_a_model_with_its_own_nms_keeps_it(tmp_path):
    spec = given_outputs("padded_rows", [np.float32([[[0, 0, 2, 2, 0.9, 1], [0] * 6]])])
    with pytest.raises(UnsupportedModelError, match="final boxes itself"):
        export_model(spec, tmp_path / "a.onnx", "tensorrt-10", "trt-plugin")
    done = export_model(spec, tmp_path / "a.onnx", "tensorrt-10", "onnx")
    assert "final boxes itself" in done.notes[0]
    with deployrt.load(done.model_file) as model:
        assert model.predict(IMAGE).label_ids == [1]


def test_the_command_says_what_it_wrote_and_clamped(spec, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export_model(spec, "open.onnx", batch_size=-1)
    words = "export open.onnx --target tensorrt-8.2 --device jetson-nano --nms trt-plugin"
    words += " --conf 0.4 --keep-top-k 5 --batch-size dynamic --fp16 --output nano.onnx"
    assert main(words.split()) == 0
    out, err = capsys.readouterr()
    assert "nano.deployrt.json" in out
    assert "[-1, 5, 4]" in out
    assert "--onnx=nano.onnx" in out
    assert "--fp16 --minShapes=images:1x3x4x4" in out
    assert "Clamped nms_top_k from unlimited to 9, the number of anchors" in err
    assert "The graph stays FP32" in err
    assert sidecar_spec("nano.onnx").settings.score_threshold == 0.4
    assert main(["export", "open.onnx", "--output", "open.onnx"]) == 2
