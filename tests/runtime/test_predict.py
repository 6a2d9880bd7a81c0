"""The behaviour of a detector on every backend, with a network of two layers."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from support.tiny_models import assert_same_detections, blotches, tiny_detector

import deployrt
from deployrt.bench.clock import time_in_turns
from deployrt.bench.stages import stages
from deployrt.errors import BackendError, InputError, ModelError, OptionError
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, Permute
from deployrt.vision.detection import YOLOv8Postprocessor
from deployrt.vision.detection.decoder import BoxDecoder


@pytest.mark.parametrize(
    "size", [(48, 80), (64, 64), (1, 1), (1, 5000), (1080, 1920), (6000, 8000)]
)
def test_every_size_equals_the_cpu(model, cpu_model, size):
    for image in (blotches(), blotches(*size), blotches(seed=1)):
        assert_same_detections(model.predict(image), cpu_model.predict(image))


def test_every_form_of_an_image_gives_the_same(model, tmp_path):
    image = blotches(700, 900)
    image.flags.writeable = False
    path = tmp_path / "模型 目录" / "图 1.png"
    path.parent.mkdir()
    path.write_bytes(cv2.imencode(".png", image)[1])
    expected = model.predict(image)
    assert len(expected)
    for form in (
        np.pad(image, ((3, 4), (5, 6), (0, 0)))[3:-4, 5:-6],
        image[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        np.asfortranarray(image),
        cv2.cvtColor(image, cv2.COLOR_BGR2BGRA),
        image.astype(np.uint16) * 257,
        Image.fromarray(image[..., ::-1]),
        path,
        str(path),
        path.read_bytes(),
    ):
        assert model.predict(form) == expected
    grey = image[..., 0]
    assert (
        model.predict(grey)
        == model.predict(grey[..., None])
        == model.predict(np.dstack([grey] * 3))
    )


@pytest.mark.parametrize(
    "bad", [None, np.empty((0, 0, 3), np.uint8), np.full((9, 9, 3), 0.5), b"x", 3]
)
def test_a_bad_image_costs_only_itself(model, bad):
    expected = model.predict(blotches())
    with pytest.raises(InputError):
        model.predict(bad)
    with pytest.raises(InputError, match="Image 1 of the batch"):
        model.batch_predict([blotches(), bad])
    results = model.stream([blotches(), blotches(), bad])
    assert [next(results), next(results)] == [expected] * 2
    with pytest.raises(InputError):
        next(results)
    assert model.predict(blotches()) == expected


def test_no_one_and_many_detections(model):
    image = blotches()
    many = model.predict(image, 0.1, 0.9)
    assert len(many) > len(model.predict(image, 0.1, 0.01)) > 1
    assert len(model.predict(image, conf_threshold=many.scores[1])) == 1
    none = model.predict(image, conf_threshold=1)
    assert (none.boxes_array.shape, none.scores, none.label_ids) == ((0, 4), [], [])
    assert model.predict(image, 0.1, 0.9) == many


@pytest.mark.parametrize("value", [-0.1, 25, float("nan"), "0.5"])
def test_a_bad_threshold_is_named(cpu_model, value):
    with pytest.raises(OptionError, match="conf_threshold"):
        cpu_model.predict(blotches(), value)


def test_batches_and_streams_equal_single_calls(model):
    images = [blotches(30 + 40 * n, 200 - 20 * n, seed=n) for n in range(8)]
    images[2] = np.full((50, 50, 3), 114, np.uint8)
    expected = [model.predict(image) for image in images]
    assert not len(expected[2]) and len(expected[3])
    assert model.batch_predict(images) == list(model.stream(iter(images))) == expected
    assert model.batch_predict(np.stack([images[0]] * 2)) == expected[:1] * 2
    assert model.batch_predict([]) == list(model.stream([])) == []
    with pytest.raises(InputError, match="Use predict"):
        model.batch_predict(images[0])


def test_a_camera_may_reuse_its_buffer(model):
    images = [blotches(seed=seed) for seed in range(7)]

    def camera():
        buffer = np.empty_like(images[0])
        for image in images:
            buffer[...] = image
            yield buffer

    for result, image in zip(model.stream(camera()), images, strict=True):
        assert result == model.predict(image)


def test_a_stream_may_be_left_early(model):
    expected = model.predict(blotches())
    for _ in range(3):
        results = model.stream(blotches(seed=seed) for seed in range(100))
        assert next(results) == expected
        results.close()
    assert model.predict(blotches()) == expected


def test_nms_settings_can_change(model, cpu_model):
    with cpu_model.clone() as cpu:
        for changes in ({"multi_label": False}, {"keep_top_k": 3}, {"method": "matrix"}):
            model.nms = cpu.nms = replace(model.nms, **changes)
            assert_same_detections(model.predict(blotches()), cpu.predict(blotches()))


def test_a_model_with_fp16_tensors(any_option, cpu_model, tmp_path):
    with deployrt.YOLOv8(
        tiny_detector(tmp_path / "h.onnx", dtype="float16"), any_option()
    ) as model:
        best, expected = model.predict(blotches())[0], cpu_model.predict(blotches())[0]
    assert_same_detections(best, expected, tolerance=0.05)


def test_a_model_pickles_as_its_recipe(model):
    model.nms = replace(model.nms, keep_top_k=2)
    recipe = pickle.dumps(model)
    assert len(recipe) < 5000
    with pickle.loads(recipe) as twin:
        assert type(twin) is type(model) and twin.runtime.backend == model.runtime.backend
        assert twin.predict(blotches()) == model.predict(blotches())


def test_timing_the_stages_leaves_the_model_as_it_was(model):
    expected = model.predict(blotches())
    with stages(model, blotches(seed=1)) as tasks:
        assert list(tasks)[-3:] == ["preprocess", "network", "nms"]
        assert all(timing.runs >= 2 for timing in time_in_turns(tasks, 0, rounds=2).values())
    assert model.predict(blotches()) == expected


@pytest.mark.parametrize("most", [1, 3])
def test_a_batch_may_come_from_a_reused_buffer(any_option, detector_file, most):
    images = [blotches(seed=seed) for seed in range(7)]

    def camera():
        buffer = np.empty_like(images[0])
        for image in images:
            buffer[...] = image
            yield buffer[:]

    with deployrt.YOLOv8(detector_file, any_option(max_batch_size=most)) as model:
        for result, image in zip(model.batch_predict(camera()), images, strict=True):
            assert_same_detections(result, model.predict(image))


def test_a_batch_decodes_each_file_only_when_its_turn_comes(cpu_model, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(3)]
    for path in paths:
        cv2.imwrite(str(path), blotches())
    with cpu_model.clone() as model:
        model.network_seconds = []
        with pytest.raises(InputError, match="Image 3 of the batch"):
            model.batch_predict([*paths, tmp_path / "missing.png"])
        assert len(model.network_seconds) == 3


def test_accepted_pictures_run_with_any_settings(model):
    images = [blotches(seed=seed) for seed in range(4)]
    settings = model.settings_for("show", conf_threshold=None, nms_iou_threshold=0.2)
    results = list(model.run_many([[model.accept(one)] for one in images], settings, borrow=True))
    assert results == model.batch_predict(images, 0.5, 0.2) != model.batch_predict(images)


def test_settings_for_each_use(cpu_model):
    def chosen(use, **given):
        nms = cpu_model.spec.settings_for(use, **given)
        return nms.method, round(nms.score_threshold, 6), nms.keep_top_k

    assert cpu_model.keywords == {"conf_threshold": 0.25, "nms_iou_threshold": 0.5}
    assert cpu_model.settings_for() is cpu_model.nms
    assert chosen("show") == ("hard", 0.5, 300) and chosen("show", conf_threshold=0)[1] == 0
    assert chosen("score") == ("hard", 0.01, 100) and chosen("score", max_boxes=7)[2] == 7
    assert chosen("verify") == ("hard", 0.25, 300) and chosen("loose") == ("none", 0.2, -1)
    for name in ("topk", "max_boxes"):
        with pytest.raises(OptionError, match=f"{name} does not apply.*conf_threshold and"):
            cpu_model.settings_for(**{name: 1})


def test_a_replaced_predict_is_noticed(cpu_model):
    class Counting(deployrt.Detector):
        def predict(self, image):
            return len(super().predict(image))

    with deployrt.Detector.from_spec(cpu_model.spec) as plain, Counting(cpu_model.spec) as other:
        assert plain.has_own_predict and not other.has_own_predict
        plain.predict = other.predict
        assert not plain.has_own_predict


def test_thresholds_in_percent_are_pointed_out(cpu_model, caplog):
    result = cpu_model.predict(blotches())
    with cpu_model.clone() as model:
        uses = [
            lambda value: result.filter(min_score=value),
            lambda value: deployrt.vis_detection(blotches(), result, score_threshold=value),
            lambda value: setattr(YOLOv8Postprocessor(), "conf_threshold", value),
            lambda value: setattr(model.postprocessor, "nms_threshold", value),
            lambda value: replace(cpu_model.nms, post_threshold=value),
        ]
        for percent, use in enumerate(uses, 41):
            caplog.clear()
            use(1)
            assert not caplog.text
            use(percent)
            assert f"For {percent}%, give 0.{percent}." in caplog.text
    with pytest.raises(OptionError, match="NaN"):
        result.filter(min_score=float("nan"))


def test_scores_far_above_one_are_an_error(cpu_model):
    steps = (cpu_model.preprocessing.steps[0], NormalizeImage(is_scale=False), Permute())
    with cpu_model.clone() as model:
        model.preprocessing = Preprocessing(steps)
        with pytest.raises(ModelError, match=r"layout 'yolov8', the network gives a score of \d\d"):
            model.predict(blotches())


@pytest.mark.parametrize(
    ("score", "label", "error", "words"),
    [
        (17, 0, ModelError, "a score of 17"),
        (0.9, 0.75, ModelError, "a class id of 0.75"),
        (0.9, 3e9, ModelError, "a class id of 3e"),
        (np.nan, 1, BackendError, "NaN scores"),
    ],
)
def test_impossible_final_rows_are_an_error(cpu_model, score, label, error, words):
    decoder, picture = BoxDecoder("padded_rows", ("rows",)), cpu_model.accept(blotches())
    rows = np.array([[[1, 2, 3, 4, 0.5, 2], [0, 0, 0, 0, 0, 0.5]]], np.float32)
    assert decoder.decode([rows], 0, picture, cpu_model.nms).label_ids == [2]
    rows[0, 1, 4:] = score, label
    with pytest.raises(error, match=words):
        decoder.decode([rows], 0, picture, cpu_model.nms)
