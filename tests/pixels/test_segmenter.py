import base64
import json
import pickle

import cv2
import numpy as np
import pytest
from PIL import Image
from support.pixel_models import stripes, tiny_segmenter

import deployrt
from deployrt.compat.outer.cityscapes import eval_segmentation
from deployrt.configs.deploy_yaml import read_deploy_yaml
from deployrt.errors import InputError, ModelError, OptionError
from deployrt.jobs import evaluate_model
from deployrt.ops.labelmaps import cuda as map_kernels
from deployrt.results.agreement import TOLERANCES
from deployrt.results.segmentation import SegmentationResult
from deployrt.results.segmentation_drawing import swap_background, vis_segmentation
from deployrt.vision import segmentation
from deployrt.vision.loader import load_spec

NAMES = ("red", "green", "blue")
IMAGE, LABELS = stripes(64, 96)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_segmenter(tmp_path_factory.mktemp("segmenter"))


@pytest.fixture(scope="module")
def model(folder):
    with deployrt.load(folder, labels=NAMES) as model:
        yield model


@pytest.mark.parametrize("last", ["none", "argmax"])
def test_every_way_to_run_gives_the_map(any_option, tmp_path, last, monkeypatch):
    monkeypatch.setattr(map_kernels, "_BLOCKS", 4)  # Each costs the emulator 256 fibers.
    images, maps = zip(*(stripes(32 * k, 48 * k) for k in (1, 12, 2)), strict=True)
    with deployrt.load(tiny_segmenter(tmp_path, last=last), any_option()) as model:
        on_gpu = model.runtime.backend != "onnxruntime"
        assert ("label maps on the GPU" in model.pipeline) == on_gpu
        alone = [model.predict(image) for image in images]
        assert model.batch_predict(image_list=images) == list(model.stream(images)) == alone
        assert np.array_equal(alone[0].label_map_array, maps[0])
        assert np.mean(alone[1].label_map_array == maps[1]) > 0.999
        scored = model.predict(images[0], store_score_map=True, apply_softmax=True)
        assert scored.contain_score_map == (last == "none")
        if last == "none":
            assert np.allclose(scored.score_map, 1 / (1 + 2 * np.exp(-4)), atol=1e-3)


def test_settings_outlive_a_clone_and_a_pickle_and_a_softmax_is_taken_once(tmp_path):
    folder = tiny_segmenter(tmp_path, last="softmax")
    with segmentation.PaddleSegModel(folder / "model.onnx", "", folder / "deploy.yaml") as model:
        model.postprocessor.store_score_map = model.postprocessor.apply_softmax = True
        result = model.predict(IMAGE)
        assert max(result.score_map) == pytest.approx(1 / (1 + 2 * np.exp(-4)), abs=1e-4)
        with model.clone() as twin, pickle.loads(pickle.dumps(model)) as copy:
            assert twin.predict(IMAGE) == copy.predict(IMAGE) == result
        (tensor,), sizes = model.preprocessor.run([IMAGE])
        assert sizes == {"shape_info": [[64, 96]]}
        assert model.postprocessor.run(model.runtime.infer({"x": tensor}), sizes) == [result]
        assert (
            (result.filter(0.9).label_map_array == 255).sum()
            == np.less(result.score_map, 0.9).sum()
            > 0
        )


def test_an_older_file_does_not_say_that_the_network_has_its_softmax(tmp_path):
    config = tiny_segmenter(tmp_path, last="softmax") / "deploy.yaml"
    config.write_text(config.read_text().replace("  output_op: softmax\n", ""))
    assert load_spec(tmp_path).decoder.gives == "probabilities"


def test_a_vertical_screen_turns_the_size(folder):
    view = segmentation.PaddleSegPreprocessor(folder / "deploy.yaml")
    for upright, shape in ((True, [48, 32]), (True, [48, 32]), (False, [32, 48])):
        view.is_vertical_screen = upright
        assert list(view.run([IMAGE])[0][0].shape) == [1, 3, *shape]


@pytest.mark.parametrize(
    ("transform", "more", "canvas"),
    [
        ("", "", (404, 640)),
        ("", "  input_shape: [1, 3, 20, 30]", (20, 30)),
        ("", "  input_shape: [null, 3, null, -1]", (404, 640)),
        ("{type: Resize, target_size: [100, 50], size_divisor: 32}", "", (64, 128)),
        ("{type: Resize, target_size: [200, 2048], keep_ratio: True}", "", (200, 317)),
        ("{type: Resize, target_size: [200, 2048]}", "Global: {model_name: X}", (224, 320)),
        ("{type: ResizeByShort, short_size: 101}", "", (101, 160)),
        ("{type: ResizeByShort, short_size: 300, max_size: 333}", "", (210, 333)),
        ("{type: ResizeByLong, long_size: 100}", "", (63, 100)),
        ("{type: LimitLong, max_long: 320}", "", (202, 320)),
        ("{type: LimitLong, min_long: 800, max_long: 900}", "", (505, 800)),
        ("{type: Padding, target_size: [700, 500]}", "", (500, 700)),
        ("{type: PaddingByAspectRatio, aspect_ratio: 1.25}", "", (512, 640)),
    ],
)
def test_transforms(tmp_path, transform, more, canvas):
    path = tiny_segmenter(tmp_path, transform, more=more) / "deploy.yaml"
    tensor = read_deploy_yaml(path).preprocessing.run(np.full((404, 640, 3), 255, np.uint8))
    assert tensor.shape == (3, *canvas)
    assert tensor[0, [0, -1], 0] == pytest.approx([1, 0 if "Padding" in transform else 1], abs=1e-5)


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        ("{type: RandomBlur}", "'RandomBlur' is not a transform"),
        ("{type: LoadImages}", "matting"),
        ("{type: Resize, target_size: [0, 4]}", "Resize: target_size must be"),
        ("{type: ResizeByLong}", "long_size"),
        ("{type: Resize, target_size: [32, 48]}", "another model"),
    ],
)
def test_a_bad_transform_is_named(tmp_path, transform, words):
    with pytest.raises(ModelError, match=words):
        deployrt.load(tiny_segmenter(tmp_path, transform))


def test_a_mistyped_output_op_is_refused(tmp_path):
    path = tiny_segmenter(tmp_path, last="softmax") / "deploy.yaml"
    path.write_text(path.read_text().replace("softmax", "sofmax"))
    with pytest.raises(ModelError, match="output_op must be argmax or softmax or none"):
        read_deploy_yaml(path)


def test_the_result(model):
    result = model.predict(IMAGE)
    assert result.shape == [64, 96] and result.areas() == {0: 3072, 1: 2304, 2: 768}
    assert np.array_equal(result.mask(["blue", 0]), LABELS != 1)
    assert result.filter(classes="green").areas() == {1: 2304}
    record = json.loads(json.dumps(result.to_dict(tidy=True)))
    assert record["segments"][2] == {"class": "blue", "label_id": 2, "pixels": 768, "share": 0.125}
    png = np.frombuffer(base64.b64decode(record["label_map_png"]), np.uint8)
    assert np.array_equal(cv2.imdecode(png, cv2.IMREAD_UNCHANGED), LABELS)
    assert str(result).endswith("0, 0, .....]\n...........\nresult shape is: [64 96]")
    with pytest.raises(OptionError, match="store_score_map"):
        result.filter(0.5)

    edited = pickle.loads(pickle.dumps(result))
    edited.label_map[:12] = [300] * 12
    assert edited.areas()[300] == 12 and edited != result
    assert edited.compare(result, TOLERANCES["fp32"], (edited, result)).holds
    edited.label_map[12] = 1  # The 13th of 6,144 pixels passes 0.2%.
    assert not edited.compare(result, TOLERANCES["fp32"], (edited, result)).holds
    edited.shape = [3, 3]
    with pytest.raises(InputError, match="do not fit the shape"):
        edited.to_dict()
    assert SegmentationResult().to_dict() == {"segments": [], "label_map_png": ""}


def test_drawings(model):
    result, grey = model.predict(IMAGE), np.full_like(IMAGE, 100)
    blend = vis_segmentation(grey, result)
    assert blend[[0, -1, -1], [0, 0, -1]].tolist() == [[100] * 3, [114, 50, 50], [50, 114, 50]]
    swapped = swap_background(IMAGE, grey[:5, :5], result, background_label=1)
    assert np.array_equal(swapped, np.where(LABELS[..., None] == 1, grey, IMAGE))
    result.names = ("background", "green", "blue")
    drawn = result.plot(grey, tags=False)
    assert np.array_equal((drawn != grey).any(axis=2), LABELS > 0)
    with pytest.raises(InputError, match="the image that it came from"):
        result.plot(grey[1:])


def test_mean_iou(model, tmp_path):
    truth = LABELS.copy()
    truth[:8], truth[32:, :24] = 255, 2  # Ignored; and a third of the green is said to be blue.
    images, maps = (tmp_path / part / "val/town" for part in ("leftImg8bit", "gtFine"))
    images.mkdir(parents=True), maps.mkdir(parents=True)
    cv2.imwrite(str(images / "a_leftImg8bit.png"), IMAGE)
    cv2.imwrite(str(maps / "a_gtFine_color.png"), IMAGE)
    with_palette = Image.fromarray(truth)
    with_palette.putpalette(bytes(range(256))[::-1] * 3)
    with_palette.save(maps / "a_gtFine_labelTrainIds.png")
    pair = "leftImg8bit/val/town/a_leftImg8bit.png gtFine/val/town/a_gtFine_{}.png\r\n"
    (tmp_path / "val.txt").write_text(pair.format("labelTrainIds"))
    expected = {"miou": (1 + 2 / 3 + 1 / 2) / 3, "pixel_accuracy": 6 / 7}
    for where in ((images, maps), (tmp_path, tmp_path / "val.txt"), [tmp_path / "val.txt"] * 2):
        assert evaluate_model(model, *where).metrics == pytest.approx(expected)
    theirs = eval_segmentation(model, tmp_path)
    assert theirs["miou"] == pytest.approx(expected["miou"] * 3 / 19)
    assert theirs["category_F1-score"][:4] == pytest.approx([1, 0.8, 2 / 3, 0])
    assert theirs["kappa"] == pytest.approx((42 - 17) / (49 - 17))

    (tmp_path / "val.txt").write_text(pair.format("color"))
    with pytest.raises(InputError, match="holds colours"):
        evaluate_model(model, tmp_path, tmp_path / "val.txt")
    for wrong, words in ((truth + 7, "the class 9"), (truth[1:], "but its image is")):
        cv2.imwrite(str(maps / "a_gtFine_labelTrainIds.png"), wrong)
        with pytest.raises(InputError, match=words):
            evaluate_model(model, images, maps)


def test_commands(cli, folder, tmp_path):
    for name, pixels in (("images", IMAGE), ("maps", LABELS)):
        (tmp_path / name).mkdir()
        cv2.imwrite(f"{name}/a.png", pixels)
    line = json.loads(cli("predict", folder, "images", "--classes", "2", "--json", "-"))
    assert [row["pixels"] for row in line["segments"]] == [768]
    assert "mIoU 1.000" in " ".join(
        cli("eval", folder, "--images", "images", "--annotations", "maps").split()
    )
    assert "agrees" in cli("verify", folder, "images", "--backend", "openvino")
    assert "resize, then the best class" in cli("inspect", folder)


def test_a_free_size_takes_each_image_as_it_is(any_option, tmp_path, monkeypatch):
    monkeypatch.setattr(map_kernels, "_BLOCKS", 4)
    images, maps = zip(stripes(33, 47), stripes(70, 41), stripes(33, 47), strict=True)
    option = any_option()
    option.trt_option.set_shape("x", [1, 3, 32, 32], [1, 3, 64, 64], [1, 3, 96, 96])
    with deployrt.load(tiny_segmenter(tmp_path, "", size=("H", "W")), option) as model:
        assert ("on the GPU" in model.pipeline) == (model.runtime.backend != "onnxruntime")
        for result, expected in zip(model.batch_predict(images), maps, strict=True):
            assert np.array_equal(result.label_map_array, expected)
