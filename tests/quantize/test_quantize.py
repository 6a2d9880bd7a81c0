"""Quantising as a user does, on networks of a few layers."""

import json
import shutil

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.classifiers import CONFIG
from support.graphs import noise, parse
from support.pixel_models import stripes, tiny_segmenter
from support.quantised import plan_of, rtx_recipe
from support.tiny_models import blotches, option_for, tiny_detector

import deployrt
from deployrt.backends.tensorrt import load_tensorrt
from deployrt.cli import main
from deployrt.errors import OptionError
from deployrt.jobs import verify
from deployrt.quantize import quantize_model, quantizer
from deployrt.quantize.sensitivity import rounds_in_float
from deployrt.results.agreement import TOLERANCES
from deployrt.vision.loader import load_spec
from deployrt.vision.pipeline.inputs import Inputs

NAMES = ["ant", "bee", "cat"]


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    monkeypatch.setattr(quantizer, "_TIMING_SECONDS", 0.01)


def detector(path, fragile=()):
    """Two more layers in front, which change nothing. A fragile one reads its input plus 1000."""
    model = onnx.load(tiny_detector(path))
    nodes, tensor, weights = [], "images", {"same": np.eye(3).reshape(3, 3, 1, 1)}
    for name in ("first", "second"):
        offset = 1000 * (name in fragile)
        weights |= {f"{name}_up": np.array(offset), f"{name}_down": np.full(3, -offset)}
        nodes += [
            helper.make_node("Add", [tensor, f"{name}_up"], [f"{name}_sum"]),
            helper.make_node("Relu", [f"{name}_sum"], [f"{name}_in"]),
            helper.make_node("Conv", [f"{name}_in", "same", f"{name}_down"], [name], name=name),
        ]
        tensor = name
    for tensor_of in model.graph.initializer[:2]:  # Its boxes then stay within the image.
        calmer = (
            numpy_helper.to_array(tensor_of) * np.float32([0.2] * 4 + [1] * 3)[:, None, None, None]
        )
        tensor_of.CopyFrom(numpy_helper.from_array(calmer, tensor_of.name))
    for node in model.graph.node:
        node.input[:] = [tensor if one == "images" else one for one in node.input]
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    arrays = (numpy_helper.from_array(v.astype(np.float32), n) for n, v in weights.items())
    model.graph.initializer.extend(arrays)
    helper.set_model_props(model, {"names": str(dict(enumerate(NAMES)))})
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for seed in range(8):
        cv2.imwrite(str(folder / f"{seed}.png"), blotches(64, 64, seed))
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return detector(tmp_path_factory.mktemp("model") / "model.onnx", fragile=["second"])


@pytest.fixture(scope="module")
def done(model, images, tmp_path_factory):
    output = tmp_path_factory.mktemp("out") / "new" / "int8.onnx"
    stages = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantizer, "_TIMING_SECONDS", 0.01)
        made = quantize_model(model, images, output, max_drop=0.25, progress=stages.append)
    assert {"Calibrating", "Finding sensitive layers"} <= {one.stage for one in stages}
    return made


def command(model, images, output, *more):
    return main(["quantize", str(model), "--images", str(images), "--output", str(output), *more])


def test_the_guard_returns_the_one_fragile_layer_to_float(done):
    assert (done.float_layers, done.quantized_layers) == (("second",), 3)
    assert (done.calibration_images, done.held_out_images) == (4, 4)
    assert done.fp32_score == pytest.approx(1) and done.loss <= 0.25 and done.uncertainty > 0
    record = json.loads(done.sidecar_file.read_text())["export"]
    assert record["precision"] == "int8" and record["quantization"]["float_layers"] == ["second"]
    onnx.checker.check_model(done.model_file, full_check=True)


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_the_file_gives_the_models_values_in_int8(done, model, backend):
    feeds = {"images": blotches(64, 64, 99).transpose(2, 0, 1)[None].astype(np.float32) / 255}
    with deployrt.load(model) as plain, deployrt.load(done.model_file, option_for(backend)) as int8:
        assert int8.labels == tuple(NAMES)
        assert int8.report.chosen.detail == "3 of 4 layers in INT8"
        expected, found = (one.runtime.infer(feeds)[0][0] for one in (plain, int8))
    np.testing.assert_allclose(found[:4], expected[:4], atol=5)
    np.testing.assert_allclose(found[4:], expected[4:], atol=0.03)


def test_tensorrt_rtx_takes_the_file_as_it_is_and_builds_it(done, monkeypatch):
    spec = load_spec(done.model_file)
    settings = {"max_batch_size": 4, "enable_fp16": True}
    recipe = rtx_recipe(monkeypatch, spec.store, Inputs(spec).ranges(), **settings)
    assert plan_of(recipe)[1:4] == b"trt"
    library = load_tensorrt()
    builder = library.trt.Builder(library.log)
    network = builder.create_network(0)
    assert library.trt.OnnxParser(network, library.log).parse(done.model_file.read_bytes())


def test_verify_and_bench_know_int8(done, images, capsys):
    assert main(["verify", str(done.model_file), str(images), "--device", "cpu", "--json"]) == 0
    checks = json.loads(capsys.readouterr().out)["checks"]
    assert [(one["precision"], one["verdict"]) for one in checks] == [("int8", "agrees")] * 2
    assert main(["bench", str(done.model_file), "--backend", "openvino", "--seconds", "0.01"]) == 0
    printed = capsys.readouterr().out
    assert "openvino INT8" in printed and "3 of 4 layers in INT8" in printed


def test_verify_looks_below_the_threshold_by_all_of_int8s_tolerance(done):
    trial = verify._Trial(load_spec(done.model_file), None, {}, {}, None, None)
    assert trial._loose.score_threshold < 0.25 - TOLERANCES["int8"].score


def test_an_export_stays_int8_and_tells_trtexec(done, model, tmp_path, capsys):
    flags = ["--target", "tensorrt-8.5", "--nms", "onnx", "-o", str(tmp_path / "a.onnx")]
    assert main(["export", str(done.model_file), *flags, "--precision", "int8", "--fp16"]) == 0
    printed = capsys.readouterr().out
    assert "(tensorrt-8.5, int8)" in printed and "--int8 --fp16" in printed
    with deployrt.load(tmp_path / "a.onnx") as again, deployrt.load(done.model_file) as int8:
        assert again.report.chosen.detail == "3 of 4 layers in INT8"
        found, expected = (one.predict(blotches(64, 64, 99)) for one in (again, int8))
    assert expected.scores and found.scores == pytest.approx(expected.scores, abs=0.01)
    for source, precision, message in [
        (model, "int8", "Run deployrt quantize first"),
        (model, "bf16", "chosen when a model is loaded"),
        (done.model_file, "fp32", "is in INT8, not in FP32"),
    ]:
        assert main(["export", str(source), *flags, "--precision", precision]) == 2
        assert message in capsys.readouterr().err


def test_with_annotations_the_loss_is_that_of_eval_on_the_held_out_images(
    model, images, tmp_path, capsys
):
    def annotate(paths, file):
        rows = []
        for path in paths:
            found = original.predict(path, conf_threshold=0.5)
            for (x1, y1, x2, y2), label in zip(found.boxes, found.label_ids, strict=True):
                box = [x1 + 1, y1, x2 - x1, y2 - y1]
                rows.append({"image_id": path.stem, "category_id": label, "bbox": box})
        truth = {
            "images": [{"id": path.stem, "file_name": path.name} for path in paths],
            "categories": [{"id": label, "name": name} for label, name in enumerate(NAMES)],
            "annotations": rows,
        }
        file.write_text(json.dumps(truth))
        return file

    paths, output = sorted(images.iterdir()), tmp_path / "int8.onnx"
    with deployrt.load(model) as original:
        whole, half = (
            annotate(paths, tmp_path / "a.json"),
            annotate(paths[1::2], tmp_path / "b.json"),
        )
        expected = deployrt.jobs.evaluate_model(original, images, half).metrics["map"]
    flags = "--annotations", str(whole), "--max-drop", "0.2", "--json"
    assert command(model, images, output, *flags) == 0
    printed = json.loads(capsys.readouterr().out)
    with deployrt.load(output) as int8:
        found = deployrt.jobs.evaluate_model(int8, images, half).metrics["map"]
    assert printed["metric"] == "mAP" and 0.3 < expected < 1
    assert (printed["fp32_score"], printed["int8_score"]) == pytest.approx((expected, found))


def test_a_limit_that_cannot_be_met_writes_nothing(model, images, tmp_path, capsys):
    output = tmp_path / "int8.onnx"
    output.write_bytes(b"earlier")
    assert command(model, images, output, "--max-drop", "0") == 8
    message = capsys.readouterr().err
    assert "cannot be quantised within the limit of 0" in message and "with --max-drop." in message
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_classifier(images, tmp_path, capsys):
    text = """(float[1,3,16,16] x) => (float[1,7] y)
        {c = Conv(x, w) m = GlobalMaxPool(c) f = Flatten(m) y = Softmax(f)}"""
    model, output = tmp_path / "model.onnx", tmp_path / "out" / "int8.onnx"
    onnx.save(
        parse(
            text, w=noise(7, 3, 3, 3) * np.linspace(0.05, 0.3, 7, dtype="f")[:, None, None, None]
        ),
        model,
    )
    (tmp_path / "inference.yml").write_text(CONFIG)
    assert command(model, images, output) == 0
    printed = capsys.readouterr().out
    assert "top-1 against FP32's class" in printed and " ms against " in printed
    with deployrt.load(model) as plain, deployrt.load(output) as int8:
        assert int8.report.chosen.precision == "int8"
        expected, found = (one.predict(blotches(seed=99), topk=3) for one in (plain, int8))
        paths = sorted(images.iterdir())
        truth = {path.name: plain.predict(path).label_ids[0] for path in paths}
    assert found.class_names == expected.class_names
    np.testing.assert_allclose(found.scores, expected.scores, atol=0.02)
    for name in ("0.png", "2.png", "3.png"):  # Only the last is kept out of calibration.
        truth[name] = (truth[name] + 1) % 7
    (tmp_path / "truth.txt").write_text("".join(f"{n} {label}\n" for n, label in truth.items()))
    again = quantize_model(model, images, output, annotations=tmp_path / "truth.txt")
    assert (again.metric, again.fp32_score, again.int8_score) == ("top-1", 0.75, 0.75)
    # No class changed, but four images can't show that none would: 2 in 8, by Agresti and Coull.
    assert again.uncertainty == pytest.approx((0.25 * 0.75 / 8) ** 0.5)


def test_a_label_map(images, tmp_path, capsys):
    model, output = tiny_segmenter(tmp_path / "model"), tmp_path / "int8.onnx"
    assert command(model, images, output) == 0
    assert "pixel agreement with FP32" in capsys.readouterr().out
    image, labels = stripes(32, 48)
    with deployrt.load(output) as int8:
        assert int8.report.chosen.precision == "int8"
        np.testing.assert_array_equal(int8.predict(image).label_map_array, labels)
    (tmp_path / "truth").mkdir()
    with deployrt.load(model) as plain:
        for path in images.iterdir():
            cv2.imwrite(str(tmp_path / "truth" / path.name), plain.predict(path).label_map_array)
    again = quantize_model(model, images, output, annotations=tmp_path / "truth", max_drop=0.1)
    assert (again.metric, again.fp32_score) == ("mIoU", 1) and 0.9 < again.int8_score < 1
    assert command(model, images, output, "--max-drop", "0") == 8  # After ranking its layers.


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        ("no images", 3, "No image or video was found"),
        ("one image", 3, "has 1 of the 2 images"),
        ("unreadable", 3, "0.png"),
        ("own input", 2, "own input"),
        ("not onnx", 2, "ends in .onnx"),
        ("under a file", 2, "Cannot write"),
        ("quantised", 4, "already quantised"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(
    model, images, done, tmp_path, capsys, fault, code, message
):
    folder, before = tmp_path / "images", model.read_bytes()
    shutil.copytree(images, folder)
    for path in sorted(folder.iterdir())[{"no images": 0, "one image": 1}.get(fault, 8) :]:
        path.unlink()
    if fault == "unreadable":
        (folder / "0.png").write_bytes(b"no picture")
    outputs = {"own input": model, "not onnx": tmp_path / "a.bin", "under a file": model / "a.onnx"}
    source = done.model_file if fault == "quantised" else model
    assert command(source, folder, outputs.get(fault, tmp_path / "int8.onnx")) == code
    assert message in capsys.readouterr().err
    assert model.read_bytes() == before and list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("limit", [-0.1, 2, float("nan"), "0.1"])
def test_the_limit_is_a_share(model, images, tmp_path, limit):
    with pytest.raises(OptionError, match="max_drop must be"):
        quantize_model(model, images, tmp_path / "int8.onnx", max_drop=limit)


def test_each_round_halves_the_error_and_the_last_keeps_half_of_the_layers():
    errors = dict(zip("abcdefghij", [1, 40, 1, 9, 8, 7, 1, 1, 1, 1], strict=True))
    assert ["".join(kept) for kept in rounds_in_float(errors)] == ["b", "bde", "bdef", "bdefa"]
    assert list(rounds_in_float({"a": 0, "b": 0, "c": 0, "d": 0})) == [["a", "b"]]
