"""Boxes, pieces, results and commands, on networks whose answers can be worked out."""

import json
import pickle
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from support.backends import options_or_skip
from support.device_kernels import workbench
from support.emulated_gpu import REAL_DRIVERS, driver_or_skip
from support.ocr import LETTERS, tiny_line, tiny_page, tiny_pipeline, tiny_recognizer
from support.tiny_models import option_for

import deployrt
from deployrt import InputError, OptionError
from deployrt.cache import Cache, cache_root
from deployrt.cli import main
from deployrt.cuda.kernels import kernel_source
from deployrt.cuda.nvrtc import compile_cubin
from deployrt.ops.text.cuda import SOURCE, DeviceBestClass
from deployrt.ops.text.regions import RegionSettings, crop_line, find_boxes, in_reading_order
from deployrt.results.agreement import TOLERANCES
from deployrt.results.ocr import OCRResult
from deployrt.vision.loader import load_spec
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.lane import LaneKey
from deployrt.vision.pipeline.lanes import Lanes


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tiny_pipeline(tmp_path_factory.mktemp("ocr"))
    cv2.imwrite(str(folder / "page.png"), tiny_page())
    return folder


@pytest.fixture(scope="module")
def model(folder):
    with deployrt.load(folder, option_for("onnxruntime")) as model:
        yield model


def letters(text):
    """A bar's blurred ends read as other letters."""
    return max(text, key=text.count) if len(text) != 3 else text[1]


def box(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def test_a_region_grows_by_its_area_over_its_perimeter():
    chances = np.zeros((64, 128), np.float32)
    chances[20:31, 20:81] = 0.9  # 60 by 10 between centres, so it grows by 6.4.
    chances[45:55, 20:80] = 0.5
    chances[5:7, 20:80] = 0.9
    assert find_boxes(chances, (128, 256), RegionSettings()) == [box(28, 28, 172, 72)]
    assert len(find_boxes(chances, (128, 256), RegionSettings(det_db_box_thresh=0.4))) == 2


def test_a_row_reads_from_left_to_right_whatever_its_tilt():
    row = [box(x, 30 - x // 100, x + 50, 50) for x in (0, 100, 200, 300)]
    boxes = [*row, box(0, 45, 50, 60)]
    assert deployrt.vision.ocr.sort_boxes(np.array(boxes[::-1])) == boxes
    assert in_reading_order([]) == deployrt.vision.ocr.sort_boxes([]) == []


@pytest.mark.parametrize("corners", [box(5, 7, 60, 27), [0, 9, 60, 1, 63, 21, 3, 29]])
def test_a_crop_is_the_warp_of_the_whole_page(corners):
    image = cv2.blur(np.random.default_rng(0).integers(0, 256, (50, 90, 3), np.uint8), (3, 3))
    crop = crop_line(image, corners)
    height, width = crop.shape[:2]
    quads = (np.float32(one).reshape(4, 2) for one in (corners, box(0, 0, width, height)))
    style = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REPLICATE}
    warp = cv2.warpPerspective(image, cv2.getPerspectiveTransform(*quads), (width, height), **style)
    np.testing.assert_allclose(crop, warp, atol=1)


@pytest.mark.parametrize(("width", "count"), [("W", 3), ("W", 100), ("W", 333), (320, 40)])
def test_a_line_of_any_length_is_read_whole(folder, tmp_path, width, count):
    text = "".join(np.random.default_rng(count).choice([*LETTERS], count))
    path = tiny_recognizer(tmp_path / "rec.onnx", width=width)
    with deployrt.load(path, option_for("onnxruntime"), label_path=folder / "keys.txt") as reader:
        results = reader.batch_predict(map(tiny_line, ("ab", text, "cc")))
    assert [result.text for result in results] == [["ab"], [text], ["cc"]]


def test_every_page_and_line_fits_one_range_of_few_widths(folder):
    detector, recognizer = load_spec(folder).parts
    sizes = np.random.default_rng(0).integers(1, 9000, (300, 2)).tolist()
    for part in (detector, recognizer):
        (allowed,) = Inputs(part).ranges().values()
        canvases = {part.preprocessing.geometry(h // 40 + 1, w).canvas for h, w in sizes}
        assert all(allowed.holds((1, 3, *canvas)) for canvas in canvases)
    assert len(canvases) == 9


def test_a_page_and_its_keywords(model):
    result = model.predict(tiny_page())
    assert [*map(letters, result.text)] == ["c", "a", "b"] and result.cls_labels == []
    assert result == pickle.loads(pickle.dumps(model)).predict(tiny_page())
    with model.clone() as twin:
        assert twin.predict(tiny_page()) == result
    grown = model.predict(tiny_page(), det_db_unclip_ratio=2)
    assert grown.boxes[0][1] < result.boxes[0][1]
    assert model.predict(tiny_page(), det_db_box_thresh=1, det_db_thresh=1).text == []
    with pytest.raises(OptionError, match="cls_thresh does not apply"):
        model.predict(tiny_page(), cls_thresh=0.5)
    for size in ((1, 1), (3, 5000), (5000, 3)):
        assert len(model.predict(np.zeros((*size, 3), np.uint8))) <= 1


def test_parts_make_the_pipeline_that_load_does(folder, model):
    ocr, option = deployrt.vision.ocr, option_for("onnxruntime")
    detector = ocr.TextDetector(folder / "det.onnx", option)
    with ocr.PPOCR(detector, None, ocr.TextRecognizer(folder / "rec.onnx", option)) as made:
        assert made.keywords == model.keywords
        assert made.predict(tiny_page()) == model.predict(tiny_page())
        assert ocr.PPOCRv3(detector, None, made.parts[1]).keywords["conf_threshold"] == 0


def test_files_are_streamed_and_named(folder, model):
    page = str(folder / "page.png")
    for one in (model, model.parts[0], model.parts[1]):
        results = [one.predict(page), *one.batch_predict([page]), *one.stream(page)]
        assert [result.source for result in results] == [page] * 3
        assert results[0] == results[1] == results[2] == next(one.stream([tiny_page()]))


def test_the_fused_path_gives_the_same(folder, model, monkeypatch):
    option = options_or_skip("fake-tensorrt", monkeypatch)()
    with deployrt.load(folder, option) as fused:
        assert all("on the GPU" in part.pipeline for part in fused.parts)
        result, expected = fused.predict(tiny_page()), model.predict(tiny_page())
        assert (result.boxes, result.text) == (expected.boxes, expected.text)
        texts = ["ab", "cab", "abc" * 50, "b"]
        assert [one.text[0] for one in fused.parts[1].stream(map(tiny_line, texts))] == texts


def test_lines_share_batches_where_there_may_be_a_gpu(folder, model, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with deployrt.load(folder, device="auto") as anywhere:
        assert [part.max_batch for part in (*model.parts, *anywhere.parts)] == [1, 1, 1, 8]
        texts = ["ab", "cab", "abc" * 50, *"abcabcabcab"]
        results = anywhere.parts[1].batch_predict(map(tiny_line, texts))
        assert [result.text[0] for result in results] == texts


def test_a_page_keeps_its_lanes_and_endless_sizes_do_not(monkeypatch):
    def idle_after(keys):
        for key in keys:
            lanes.give_back(lanes.reuse(key) or lanes.create(key, None))
        return [lane.key for lane in lanes.idle]

    def lane(session, copier, spec, key, settings, turn):
        return SimpleNamespace(key=key, turn=turn, close=list)

    monkeypatch.setattr("deployrt.vision.pipeline.lanes.Lane", lane)
    lanes, widths = Lanes(None, None, {1, 2, 4, 8}), (224, 320, 448, 640, 896, 1280)
    usual = [LaneKey(batch, (48, width), None) for width in widths for batch in (1, 2, 4, 8)]
    assert idle_after(usual[::-1] + usual) == usual
    for batch, most in ((1, 57), (8, 25)):
        assert len(idle_after(LaneKey(batch, (48, 32 + one), None) for one in range(200))) == most
    assert len(idle_after(LaneKey(8, (48, 3200 + one), None) for one in range(50))) == 7


@pytest.mark.parametrize("name", ["emulated", *REAL_DRIVERS])
@pytest.mark.parametrize(("dtype", "classes"), [(np.float32, 700), (np.float16, 97)])
def test_the_kernel_finds_the_first_best_class(name, dtype, classes):
    driver = driver_or_skip(name)
    scores = (np.random.default_rng(0).integers(0, 50, (2, 3, classes)) / 50).astype(dtype)
    scores[1, 2, 40] = np.nan
    with workbench(driver) as (stream, put):
        cache = Cache(cache_root())
        kernel = DeviceBestClass(driver, cache, stream, put(scores), scores.shape, scores.dtype)
        kernel.enqueue(put(np.frombuffer(kernel.block, np.uint8)))
        labels, best = kernel.collect()
        kernel.close()
    np.testing.assert_array_equal(labels, scores.argmax(axis=2))
    np.testing.assert_array_equal(best, scores.max(axis=2))


@pytest.mark.parametrize("half", [0, 1])
def test_nvrtc_compiles_the_kernel(half):
    pytest.importorskip("cuda.bindings.nvrtc")
    assert compile_cubin(kernel_source(SOURCE, HALF=half), (7, 5)).startswith(b"\x7fELF")


def two_lines():
    boxes = [box(10, 10, 90, 30), box(10, 40, 90, 60)]
    return OCRResult(boxes, ["Notice", "図"], [0.9179441, 0.6], [0, 1], [1.0, 0.95])


def test_a_result_in_words_values_and_arrays():
    result = two_lines()
    assert str(result.filter(0.7)) == (
        "det boxes: [[10,10],[90,10],[90,30],[10,30]]rec text: Notice rec score:0.917944 "
        "cls label: 0 cls score: 1.000000\n"
    )
    tidy = result.to_dict(tidy=True)
    assert tidy["counts"] == {"line": 2} and tidy["lines"][0]["score"] == 0.917944
    assert list(result.summary().lines) == ["0.92  Notice", "0.60  図"]
    arrays, empty = result.to_arrays(), OCRResult().to_arrays()
    assert arrays["boxes"].shape == (2, 8) and empty["boxes"].shape == (0, 8)
    assert [one.dtype.kind for one in arrays.values()] == [one.dtype.kind for one in empty.values()]
    result.text.pop()
    with pytest.raises(InputError, match="2 boxes, 1 text"):
        result.to_dict()


@pytest.mark.parametrize(
    ("field", "value", "fault"),
    [
        ("boxes", box(11, 10, 90, 31), None),
        ("boxes", box(20, 10, 90, 30), "missing"),
        ("text", "Notic e", "close_calls"),
        ("text", "Police", "beyond_tolerance"),
        ("rec_scores", 0.8, "beyond_tolerance"),
    ],
)
def test_comparing_backends(field, value, fault):
    ours, theirs = two_lines(), two_lines()
    getattr(ours, field)[0] = value
    tally = ours.compare(theirs, TOLERANCES["fp32"], (ours, theirs))
    faults = [name for name in ("missing", "close_calls", "beyond_tolerance") if vars(tally)[name]]
    assert faults == ([fault] if fault else [])


def test_drawing_stays_on_the_lines():
    image, result = np.zeros((80, 120, 3), np.uint8), two_lines().filter(0.7)
    drawn, outlined = result.plot(image), deployrt.vision.vis_ppocr(image, result)
    assert drawn[12:28, 12:88].all() and not drawn[33:].any() and not image.any()
    assert outlined[10, 50].tolist() == [0, 255, 0] and not outlined[14:26, 14:86].any()
    result.boxes = [[-500, -40, 900, -10, 900, 300, -500, 200]]
    assert result.plot(image).shape == image.shape


@pytest.mark.parametrize(
    "words", ["--model {0}", "--det_model {0}/det.onnx --rec_model {0}/rec.onnx"]
)
def test_the_example(folder, tmp_path, monkeypatch, capsys, words):
    examples = Path(__file__).parents[2] / "examples"
    words = [word.format(folder) for word in f"{words} --image {{0}}/page.png".split()]
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(examples)
    monkeypatch.setattr("deployrt.set_logger", lambda **levels: None)  # They would outlive it.
    monkeypatch.setattr("logging.basicConfig", lambda **settings: None)
    monkeypatch.setattr(sys, "argv", ["", *words, "--backend", "ort"])
    runpy.run_path(str(examples / "infer_ocr.py"))
    del sys.modules["common"]
    *lines, saved = capsys.readouterr().out.splitlines()
    assert [letters(line.split()[1]) for line in lines] == ["c", "a", "b"]
    assert cv2.imread(saved.removeprefix("Saved ")).shape == tiny_page().shape


def test_commands(folder, model, tmp_path, capsys):
    def run(*words):
        assert main([*map(str, words), "--backend", "onnxruntime"]) == 0
        return json.loads(capsys.readouterr().out)

    image = folder / "page.png"
    lines = run("predict", image, "--model", folder, "-o", tmp_path, "--json", "-")["lines"]
    assert [line["text"] for line in lines] == model.predict(image).text
    assert (tmp_path / "page_annotated.png").is_file()

    truth = [
        {"transcription": line["text"], "points": np.reshape(line["box"], (4, 2)).tolist()}
        for line in lines
    ]
    truth[1]["transcription"] += "x"
    truth[2]["transcription"] = "###"
    truth.append({"transcription": "lost", "points": [[0, 170], [50, 170], [50, 190], [0, 190]]})
    labels = tmp_path / "Label.txt"
    labels.write_text(f"scans/page.png\t{json.dumps(truth)}\r\n")
    scoring = ["eval", "--model", folder, "--images", folder, "--annotations", labels]
    found = run(*scoring, "--json")["metrics"]
    assert (found["precision"], found["text_precision"]) == (1, 0.5)
    assert (found["recall"], found["text_recall"]) == pytest.approx((2 / 3, 1 / 3))
    labels.write_text('{"images": []}')
    assert main([*map(str, scoring)]) == 3
    assert "a tab" in capsys.readouterr().err
