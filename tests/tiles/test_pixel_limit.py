"""The limit on a picture's pixels, which is ours and not Pillow's."""

import io
import struct
import warnings

import pytest
from PIL import Image
from support.tiny_models import blotches, tiny_detector

from deployrt.cli import main
from deployrt.errors import InputError, OptionError
from deployrt.media import pixel_limit
from deployrt.media.images import to_bgr
from deployrt.media.pixel_limit import VARIABLE

FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP"]


def encoded(kind):
    Image.fromarray(blotches(40, 50)).save(data := io.BytesIO(), kind)
    return data.getvalue()


def header_of(width, height):
    """A picture that is cut short after its size."""
    data = encoded("BMP")
    return data[:18] + struct.pack("<ii", width, height) + data[26:54]


@pytest.mark.parametrize("pillows", [1500, 100])  # It warns above its limit, and fails at twice.
def test_pillows_limit_holds_only_for_the_programs_own_files(pillows, monkeypatch):
    files = list(map(encoded, FORMATS))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert {to_bgr(data).shape for data in files} == {(40, 50, 3)}
        with pytest.raises((Image.DecompressionBombError, Image.DecompressionBombWarning)):
            Image.open(io.BytesIO(files[1]))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_lower_limit(kind, monkeypatch):
    monkeypatch.setattr(pixel_limit, "LOWEST_LIMIT", 1)
    monkeypatch.setenv(VARIABLE, "1,999")
    with pytest.raises(InputError, match="50 x 40 pixels, where the limits are 1,999"):
        to_bgr(encoded(kind))


def test_a_survey_is_refused_with_the_way_to_allow_it(tmp_path, capfd):
    (survey := tmp_path / "survey.bmp").write_bytes(header_of(20_000, 10_000))
    model = tiny_detector(tmp_path / "model.onnx")
    words = ["predict", str(survey), "-m", str(model), "--no-save", "--backend", "onnxruntime"]
    assert main(words) == 3
    said = capfd.readouterr().err
    assert "--max-pixels 200000000" in said and "DOS" not in said and "bomb" not in said

    assert main([*words, "--max-pixels", "200000000"]) == 3
    assert "cut short" in capfd.readouterr().err  # So it was let in.
    with pytest.raises(InputError, match="too large"):
        to_bgr(survey)
    assert main([*words, "--max-pixels", "lots"]) == 2


def test_the_limit_has_a_limit(monkeypatch):
    with pytest.raises(InputError, match="Scale it down"):
        to_bgr(header_of(40_000, 40_000))
    monkeypatch.setenv(VARIABLE, "2e9")
    with pytest.raises(OptionError, match="from 10,000,000 to 700,000,000"):
        to_bgr(header_of(40_000, 40_000))
