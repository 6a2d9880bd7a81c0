import numpy as np
import pytest

from deployrt.errors import InputError, OptionError
from deployrt.results import lettering
from deployrt.results.detection import DetectionResult, Mask
from deployrt.results.visualize import vis_detection

BLACK = np.zeros((120, 200, 3), np.uint8)
BLACK.flags.writeable = False


def found(box=(20, 40, 100, 100), name="cat", label=0):
    return DetectionResult.from_arrays(
        np.float32([box]), np.float32([0.7]), np.int32([label]), [name]
    )


def white(picture):
    return int((picture.min(axis=2) > 160).sum())


def test_a_box_and_its_caption_are_drawn_on_a_copy():
    picture = vis_detection(BLACK, found())
    inked = picture.any(axis=2)
    assert inked[40:101, [20, 100]].all() and inked[[40, 100], 20:101].all()
    assert not inked[41:100, 21:100].any() and not inked[101:].any()
    assert white(picture[:40]) > 20


def test_the_threshold_is_inclusive():
    assert vis_detection(BLACK, found(), score_threshold=0.7).any()
    assert not vis_detection(BLACK, found(), score_threshold=0.71).any()
    assert not vis_detection(BLACK, DetectionResult()).any()


def test_given_labels_outrank_the_models(tmp_path):
    (tmp_path / "labels.txt").write_text("dog\n")
    dog = vis_detection(BLACK, found(name="dog"))
    assert not np.array_equal(vis_detection(BLACK, found()), dog)
    for labels in (["dog"], tmp_path / "labels.txt"):
        np.testing.assert_array_equal(vis_detection(BLACK, found(), labels), dog)


def test_a_caption_at_the_edge_stays_in_the_picture():
    whole = white(vis_detection(BLACK, found()))
    for box in [(0, 0, 50, 50), (190, 0, 199, 9), (-30, -30, 20, 20)]:
        assert white(vis_detection(BLACK, found(box))) == whole


@pytest.mark.parametrize("box", [(np.nan,) * 4, (0, 0, np.inf, 5), (-1e30, -1e30, -9, -9)])
def test_a_box_that_is_nowhere_draws_nothing(box):
    assert not vis_detection(BLACK, found(box)).any()


@pytest.mark.parametrize("image", [BLACK[:1, :1], BLACK[::-1, :, 0], np.asfortranarray(BLACK)])
@pytest.mark.parametrize(
    ("name", "label"), [("x" * 99_999, 0), ("a\0\n\ud800", 0), ("", -5)], ids=range(3)
)
def test_awkward_images_and_names(image, name, label):
    picture = found((0, 0, 1e9, 1e9), name, label).plot(image)
    assert picture.shape == (*image.shape[:2], 3) and picture[0, 0].any()


def test_a_plot_grows_with_the_image():
    large = found((500, 500, 2000, 2000)).plot(np.zeros((3000, 3000), np.uint8))
    assert large[1000, :1000].any(axis=1).sum() >= 10
    assert white(large[:600]) > 10 * white(found().plot(BLACK))


def test_masks_and_rotated_boxes():
    masked = found()
    masked.masks, masked.contain_masks = [Mask([1, 0, 0, 0], [2, 2])], True
    inked = vis_detection(BLACK, masked).any(axis=2)
    assert inked[41:70, 21:60].all() and not inked[70:100, 21:100].any()

    rotated = found()
    rotated.rotated_boxes = [[60, 40, 90, 70, 60, 100, 30, 70]]
    inked = vis_detection(BLACK, rotated).any(axis=2)
    assert inked[85, 75] and not inked[100, 100]


def test_a_name_that_no_font_has_is_drawn_as_its_id(monkeypatch, caplog):
    monkeypatch.setattr(lettering, "_SYSTEM_FONTS", ())
    monkeypatch.setenv("DEPLOYRT_FONT", "no such font.ttf")
    expected = vis_detection(BLACK, found(name="class 0"))
    np.testing.assert_array_equal(vis_detection(BLACK, found(name="行人")), expected)
    assert "ids are drawn instead" in caplog.text and "no such font.ttf" in caplog.text


def test_a_chosen_font_draws_the_characters_that_it_has(monkeypatch, tmp_path):
    from PIL import ImageFont

    (tmp_path / "font.ttf").write_bytes(ImageFont.load_default(20).font_bytes)
    monkeypatch.setattr(lettering, "_SYSTEM_FONTS", ())
    monkeypatch.setenv("DEPLOYRT_FONT", str(tmp_path / "font.ttf"))
    assert lettering.can_draw("20 °C") and not lettering.can_draw("20 度")
    pictures = [vis_detection(BLACK, found(name=name)).tobytes() for name in ("°", "©", "class 0")]
    assert len(set(pictures)) == 3


def test_bad_arguments():
    with pytest.raises(InputError, match="not list"):
        vis_detection(BLACK, [found()])
    with pytest.raises(OptionError, match="line_size"):
        vis_detection(BLACK, found(), line_size=0)
