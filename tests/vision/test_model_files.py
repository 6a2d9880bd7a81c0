"""Finding a model among the files that people have, and files that change under it."""

import json
import pickle
import shutil
import subprocess
import sys

import onnx
import pytest
from support import small_detr
from support.tiny_models import blotches, option_for, scaling_model
from support.yolo_heads import write_yolo

import deployrt
from deployrt import ModelError
from deployrt.formats.onnx import OnnxSource, external
from deployrt.formats.open import open_source
from deployrt.formats.store import ModelStore
from deployrt.vision.loader import load_spec


def write_files(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(b"<?xml")


@pytest.mark.parametrize(
    ("names", "what"),
    [
        (["best.xml", "best.bin"], "OpenVINO"),
        (["best.bin", "best.xml"], "OpenVINO"),
        (["model.ncnn.bin", "model.ncnn.param"], "ncnn"),
        (["best.tflite"], "TensorFlow Lite"),
        (["saved_model.pb"], "TensorFlow"),
        (["weights/best.pt"], "training checkpoint"),
    ],
)
def test_another_format_is_named_as_a_file_and_in_a_folder(names, what, tmp_path):
    write_files(tmp_path, *names, "notes.txt", "000001.xml")
    for path in (tmp_path / names[0], tmp_path):
        with pytest.raises(ModelError, match=f"is a .*{what}.* to ONNX"):
            load_spec(path)


def test_onnx_is_read_under_another_formats_suffix(tmp_path):
    assert load_spec(write_yolo(tmp_path / "model.pb")).family == "YOLOv8"


def test_a_model_is_found_one_folder_down_or_in_a_lone_archive(tmp_path):
    run, packed = tmp_path / "run", tmp_path / "packed"
    run.mkdir()
    write_files(run, "weights/best.pt", "plots/a.png", "args.yaml")
    path = write_yolo(run / "weights/best.onnx")
    assert load_spec(run).store.source.files == (path,)
    shutil.make_archive(packed / "run", "zip", run)
    assert load_spec(packed).family == "YOLOv8"
    shutil.copy(path, run / "plots")
    with pytest.raises(ModelError, match=r"several models \(plots.best.onnx, weights.best.onnx\)"):
        load_spec(run)


def test_a_detr_checkpoint_wins_over_its_onnx_export(tmp_path):
    text = "g (float[1,3,8,8] pixel_values) => (float[1,3,8,8] logits) {logits = Abs(pixel_values)}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {text}')
    onnx.save(model, small_detr.write(tmp_path) / "model.onnx")
    with pytest.raises(ModelError, match=r"the folder with model\.safetensors"):
        load_spec(tmp_path / "model.onnx")
    assert load_spec(tmp_path).family == "DETR"


@pytest.mark.parametrize("block", [5, 1 << 20])
def test_external_weights_are_among_a_sources_files(block, tmp_path, monkeypatch):
    monkeypatch.setattr(external, "_BLOCK_BYTES", block)
    path, data = tmp_path / "m.onnx", tmp_path / ("w" * 200)
    model = onnx.load(scaling_model(path))
    onnx.save(model, path, save_as_external_data=True, location=data.name, size_threshold=0)
    assert OnnxSource(path).files == (path, data)


def test_a_file_that_is_emptied_while_in_use_ends_nothing(tmp_path, shared):
    """Were it mapped, touching the graph's weights would raise SIGBUS."""
    paddle = shutil.copytree(
        shared / "models/ppyoloe_small", tmp_path / "paddle", copy_function=shutil.copyfile
    )
    code = """if True:
        import os, sys
        from deployrt.formats.open import open_source
        from deployrt.graph.serialize import to_bytes
        for folder in sys.argv[1:]:
            source = open_source(folder)
            whole, model = to_bytes(source.to_onnx()), source.to_onnx()
            for file in source.files:
                os.truncate(file, 0)
            assert to_bytes(model) == whole
    """
    command = [sys.executable, "-c", code, paddle, small_detr.write(tmp_path / "detr")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("ending", ["plain", "transposed"])
def test_a_pickle_notices_that_its_file_was_replaced(ending, tmp_path):
    path = write_yolo(tmp_path / "m.onnx", ending)
    with deployrt.load(path, option_for("onnxruntime")) as model:
        before, pickled = model.predict(blotches()), pickle.dumps(model)
        passed_on = pickle.dumps(pickle.loads(pickle.dumps(model.spec)))
    write_yolo(path, ending)
    with pickle.loads(pickled) as model:
        assert model.predict(blotches()) == before
    write_yolo(path, ending, grey=True)
    for load in (lambda: pickle.loads(pickled), lambda: pickle.loads(passed_on).store.info):
        with pytest.raises(ModelError, match="changed since its model was pickled"):
            load()


@pytest.mark.parametrize("change", [{"colour": "red"}, {"inputs": 3}])
def test_cached_facts_of_another_form_are_found_again(change, tmp_path, caplog):
    option = option_for(None, cache_dir=str(tmp_path / "cache"))
    source = open_source(scaling_model(tmp_path / "m.onnx"))
    info, cache = ModelStore(source, option).info, option.open_cache()
    (entry,) = cache.entries("info")
    record = json.loads(cache.get("info", entry.path.stem, entry.facts)) | change
    cache.put("info", entry.path.stem, json.dumps(record).encode(), "", entry.facts)
    assert ModelStore(source, option).info == info
    assert "Cannot use what is cached" in caplog.text


def test_an_engine_is_described_on_the_options_gpu(tmp_path, monkeypatch):
    class Opened(Exception):
        pass

    def open_driver(*given):
        raise Opened(*given)

    monkeypatch.setattr("deployrt.cuda.tensorrt.load_tensorrt", lambda: None)
    monkeypatch.setattr("deployrt.cuda.devices.open_driver", open_driver)
    (tmp_path / "m.engine").write_bytes(b"ftrt for another GPU")
    with pytest.raises(Opened) as caught:
        load_spec(tmp_path, option_for(None, device_id=3, cuda_driver="pycuda"))
    assert caught.value.args == (3, "pycuda")
