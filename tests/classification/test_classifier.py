import pickle

import numpy as np
import onnx
import pytest
from PIL import Image
from support.classifiers import COLOURS, CONFIG, tiny_classifier
from support.tiny_models import blotches, tiny_detector

import deployrt
from deployrt.errors import BackendError, ModelError, OptionError
from deployrt.ops.image.steps import CenterCrop, ResizeImage
from deployrt.vision.classification import PaddleClasModel, YOLOv8Cls
from deployrt.vision.loader import load_spec


def test_every_backend_gives_the_same_for_any_size(folder, model, any_option, red):
    sizes = [(20, 20), (21, 33), (1, 1), (900, 35), (40, 80)]
    images = [red, *(blotches(*size, seed=seed) for seed, size in enumerate(sizes))]
    expected = [model.predict(image, topk=7) for image in images]
    with deployrt.load(folder, any_option(max_batch_size=4)) as other:
        for results in (other.batch_predict(images, 7), other.stream(images, 7)):
            for result, wanted in zip(results, expected, strict=True):
                assert result.class_names == wanted.class_names
                np.testing.assert_allclose(result.scores, wanted.scores, atol=1e-3)


def test_keywords_choose_the_rows(model, red):
    everything = model.predict(red, topk=100)
    assert model.task == "classify" and model.labels == COLOURS
    assert len(everything) == 7 and sum(everything.scores) == pytest.approx(1, abs=1e-5)
    assert everything.scores == sorted(everything.scores, reverse=True)
    assert model.predict(red).class_names == ["red"]
    assert len(model.predict(red, 7.0, conf_threshold=everything.scores[2])) == 3
    assert model.keywords == {"topk": 1, "conf_threshold": 0}
    for name, value in [("topk", 0), ("topk", 2.5), ("conf_threshold", 50), ("max_boxes", 1)]:
        with pytest.raises(OptionError, match=name):
            model.settings_for("score", **{name: value})


def test_clones_and_pickles_keep_their_settings(model, red):
    with model.clone() as twin:
        twin.topk = 3
        with pickle.loads(pickle.dumps(twin)) as third:
            assert third.predict(red) == twin.predict(red) == model.predict(red, 3)
    assert model.topk == 1 and model.has_own_predict


def test_values_that_are_not_scores_are_an_error(model, red, tmp_path):
    with pytest.raises(ModelError, match="softmax"):
        deployrt.load(tiny_classifier(tmp_path, last="Identity")).predict(red)
    outputs, spec = [np.array([[0.5, np.nan]], np.float32)], model.spec
    with pytest.raises(BackendError, match="NaN"):
        spec.decoder.decode(outputs, 0, model.accept(red), spec.settings)


@pytest.mark.parametrize(
    ("settings", "step"),
    [
        ("size: [30, 20]", ResizeImage((20, 30))),
        ("{size: 20, interpolation: 2}", ResizeImage(20, filter="cubic")),
        ("{size: 20, interpolation: 2, backend: PIL}", ResizeImage(20, pillow=True)),
        (
            "{resize_short: 20, size: null, interpolation: bicubic, backend: pil}",
            ResizeImage(short=20, filter="cubic", pillow=True),
        ),
    ],
)
def test_the_settings_of_paddleclas_resize(settings, step, tmp_path):
    tiny_classifier(tmp_path, CONFIG.replace("resize_short: 20", settings))
    assert load_spec(tmp_path).preprocessing.steps[:2] == (step, CenterCrop(16))


def test_any_scale_is_applied_before_the_mean(tmp_path, red):
    tiny_classifier(tmp_path, CONFIG.replace("1.0/255.0", "0.5"))
    tensor = load_spec(tmp_path).preprocessing.run(red)
    np.testing.assert_allclose(tensor[:, 0, 0], (np.array([255, 40, 0]) * 0.5 - 0.5) / 0.25)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("CropImage", "RandCropImage", "'RandCropImage' is not a step"),
        ("size: 16", "side: 16", "CropImage cannot take .*side"),
        ("size: 16", "size: 18", r"makes tensors of shape .*18"),
        ("  - ToCHWImage:\n", "", "makes tensors of shape"),
        ("resize_short: 20", "{size: 20, interpolation: random}", "interpolation must be"),
        ("1.0/255.0", "print(1)", "scale must be"),
        ("1.0/255.0", "1/0", "scale must be"),
        ("order: ''", "channel_num: 4", "channel_num must be 3"),
        (", dark", "", "has 7 classes, but .* names 6"),
        ("transform_ops", "steps", "no list at PreProcess.transform_ops"),
        ("Topk", "NormalizeFeatures", "features, not classes"),
    ],
)
def test_a_fault_in_the_configuration_is_named(old, new, words, tmp_path):
    with pytest.raises(ModelError, match=words):
        load_spec(tiny_classifier(tmp_path, CONFIG.replace(old, new)))


def test_another_postprocess_is_pointed_out(tmp_path, caplog):
    load_spec(tiny_classifier(tmp_path, CONFIG.replace("Topk", "ThreshOutput")))
    assert "'ThreshOutput', which deployrt does not apply" in caplog.text


def test_a_class_map_counts_if_it_lies_beside_the_model(tmp_path):
    config = CONFIG.partition("label_list")[0] + "class_id_map_file: ../utils/names.txt"
    assert load_spec(tiny_classifier(tmp_path, config)).labels == ()
    lines = (f"{label} {name}" for label, name in enumerate(COLOURS))
    (tmp_path / "names.txt").write_text("\n".join(lines))
    assert load_spec(tmp_path).labels == COLOURS
    assert load_spec(tmp_path, labels=list("abcdefg")).labels == tuple("abcdefg")


def test_each_class_refuses_the_other_task(folder, tmp_path):
    for kind in (PaddleClasModel, YOLOv8Cls):
        with pytest.raises(ModelError, match=r"not a classifier.*deployrt\.load"):
            kind(tiny_detector(tmp_path / "boxes.onnx"))
    with pytest.raises(ModelError, match="Its task is 'classify'"):
        deployrt.load(folder, task="detect")
    with pytest.raises(ModelError, match=r"no inference_cls\.yaml"):
        PaddleClasModel(tiny_classifier(tmp_path, None) / "model.onnx")


@pytest.mark.parametrize(
    ("source", "resized", "corner"),
    [((50, 73), (16, 23), (0, 4)), ((68, 50), (21, 16), (2, 0)), ((9, 9), (16, 16), (0, 0))],
)
def test_ultralytics_truncates_the_long_side_and_rounds_to_even(source, resized, corner, tmp_path):
    file = tiny_classifier(tmp_path, None, name="images", size=("H", "W")) / "model.onnx"
    with pytest.raises(ModelError, match="Pass size="):
        YOLOv8Cls(file)
    graph = onnx.load(file)
    onnx.helper.set_model_props(graph, {"task": "classify", "imgsz": "[16, 16]"})
    onnx.save(graph, file)
    image, (top, left) = blotches(*source), corner
    pixels = Image.fromarray(image[..., ::-1]).resize(resized[::-1], Image.Resampling.BILINEAR)
    expected = np.asarray(pixels)[top : top + 16, left : left + 16].transpose(2, 0, 1) / 255
    np.testing.assert_allclose(load_spec(file).preprocessing.run(image), expected, atol=1e-6)
