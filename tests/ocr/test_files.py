"""Finding the parts, their dictionary and their configuration."""

import pytest
from support.classifiers import tiny_classifier
from support.ocr import tiny_pipeline, tiny_recognizer, tiny_text_detector

import deployrt
from deployrt import ModelError, OptionError
from deployrt.vision.loader import load_spec

DETECTOR_YAML = """
PreProcess:
  transform_ops:
  - DetLabelEncode: null
  - DetResizeForTest: {resize_long: 640}
  - NormalizeImage: {mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5], order: hwc, scale: 1./255.}
PostProcess: {name: DBPostProcess, thresh: 0.2, box_thresh: 0.45, unclip_ratio: 1.4}
"""
RECOGNIZER_YAML = """
PreProcess:
  transform_ops:
  - RecResizeImg: {image_shape: [3, 64, 320]}
PostProcess: {name: CTCLabelDecode, character_dict: ['0', n, "\\u3000"]}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "ocr").mkdir()
    return tiny_pipeline(tmp_path / "ocr")


def characters(path, **keywords):
    return "".join(load_spec(path, **keywords).parts[-1].decoder.characters)


@pytest.mark.parametrize(
    "data",
    [
        b"a\r\nb\r\nc",
        b"a\rb\rc\r",
        b"\xef\xbb\xbfa\nb\nc\n",
        "a\nb\nc\n".encode("utf-16"),
        b"\na\n\nb\nc\n\n\n",
        b"a \nb\t\n c\n",
    ],
)
def test_a_dictionary_as_editors_save_it(folder, data):
    (folder / "keys.txt").write_bytes(data)
    assert characters(folder) == "abc "


def test_white_space_and_unicode_line_breaks_are_entries(folder):
    (folder / "keys.txt").write_text("\u3000\n\u2028\n#\n", "utf-8")
    assert characters(folder) == "\u3000\u2028# "


def test_a_dictionary_that_does_not_fit_is_refused_with_both_counts(folder):
    (folder / "keys.txt").write_text("a\nb\nc\nd\n")
    with pytest.raises(ModelError, match=r"of 3 characters.*label_path=.*keys.txt has 4"):
        load_spec(folder)
    with pytest.raises(ModelError, match=r"has 4.*use_space_char=False"):
        load_spec(folder, label_path=folder / "keys.txt")
    assert characters(folder, use_space_char=False) == "abcd"


def test_other_text_files_are_passed_over_and_two_that_fit_are_an_error(folder):
    (folder / "README.txt").write_text("These are the models\nof our scanner,\nas of May.\n")
    assert characters(folder) == "abc "
    (folder / "other.txt").write_text("x\ny\nz\n")
    with pytest.raises(ModelError, match=r"keys.txt and .*other.txt fits"):
        load_spec(folder)
    assert characters(folder, label_path=folder / "other.txt") == "xyz "


def test_paddlex_folders(tmp_path):
    for name in ("det", "ori", "rec"):
        (tmp_path / name).mkdir()
    tiny_text_detector(tmp_path / "det/inference.onnx")
    tiny_recognizer(tmp_path / "rec/inference.onnx", height="H")
    (tmp_path / "det/inference.yml").write_text(DETECTOR_YAML)
    (tmp_path / "rec/inference.yml").write_text(RECOGNIZER_YAML)
    detector, recognizer = load_spec(tmp_path).parts
    assert list(detector.keywords.values()) == [0.2, 0.45, 1.4]
    assert detector.preprocessing.geometry(1280, 640).canvas == (640, 320)
    assert detector.preprocessing.steps[2].mean == (0.5, 0.5, 0.5)
    assert recognizer.preprocessing.geometry(10, 10).canvas[0] == 64
    assert characters(tmp_path / "rec") == "0n\u3000 "
    (tmp_path / "rec/inference.yml").write_text(RECOGNIZER_YAML.replace("CTC", "SAR"))
    with pytest.raises(ModelError, match="asks for SARLabelDecode"):
        load_spec(tmp_path)
    tiny_classifier(tmp_path / "ori")
    with pytest.raises(ModelError, match=r"must hold one model.*ori/model.onnx \(unknown\)"):
        load_spec(tmp_path)


def test_swapped_models_are_named(folder):
    with pytest.raises(ModelError, match=r"rec.onnx is not a model for text detection"):
        deployrt.vision.ocr.DBDetector(folder / "rec.onnx")
    with pytest.raises(OptionError, match=r"det_model must be .*, not PosixPath. deployrt.load"):
        deployrt.vision.ocr.PPOCR(folder)


def test_load_takes_a_device_and_leaves_the_option_alone(folder):
    option = deployrt.RuntimeOption(device="gpu")
    with deployrt.load(folder / "det.onnx", option, device="cpu") as model:
        assert model.runtime_option.device == deployrt.Device.CPU
    assert option.device == deployrt.Device.GPU
    with pytest.raises(OptionError, match="tpu"):
        deployrt.load(folder, device="tpu")
