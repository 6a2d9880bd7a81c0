import io
import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from deployrt.compat.inner.results import fd_result_to_json, json_to_detection
from deployrt.errors import InputError, OptionError
from deployrt.ops import native
from deployrt.ops.paint import cpu, reference
from deployrt.ops.paint.marks import Ink
from deployrt.results.agreement import TOLERANCES
from deployrt.results.classification import ClassifyResult
from deployrt.results.detection import DetectionResult
from deployrt.results.drawing import class_colour
from deployrt.results.masks import InstanceMasks

SIZE = (120, 200)
PHOTO = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
BLACK = np.zeros_like(PHOTO)
FULL = np.zeros((2, *SIZE), bool)
FULL[0, 50:90, 30:70] = FULL[1, 100:, 180:] = True
JOINTS = np.float32([[[40, 60, 0.9], [60, 80, 0.1]], [[185, 105, 0.9], [190, 110, 0.9]]])


def plain():
    boxes = np.float32([[20, 40, 100, 100], [170, 90, 230, 130]])
    return DetectionResult.from_arrays(
        boxes, np.float32([0.5, 0.75]), np.int32([0, 1]), ("cat", "dog")
    )


def rich(masks=FULL, keypoints=JOINTS):
    held = InstanceMasks.from_full(masks, SIZE)
    return plain().attach(masks=held, keypoints=keypoints, track_ids=np.int64([3, -1]))


def rotated(corners=(60, 40, 90, 70, 60, 100, 30, 70)):
    return DetectionResult.from_rotated(np.float32([corners]), np.float32([0.5]), np.int32([0]))


def test_json_rows_only_gain_keys():
    coco = pytest.importorskip("pycocotools.mask")
    before, after = (one.to_dict(tidy=True)["detections"] for one in (plain(), rich()))
    after = json.loads(json.dumps(after))
    assert [old | new for old, new in zip(before, after, strict=True)] == after
    assert [row["track_id"] for row in after] == [None, 3]
    assert after[1]["keypoints"] == [[40, 60, 0.9], [60, 80, 0.1]]
    np.testing.assert_array_equal(coco.decode(after[1]["mask"]), FULL[0])
    assert rotated().to_dict()["detections"][0]["rotated_box"] == [60, 40, 90, 70, 60, 100, 30, 70]
    assert list(rich().summary().lines)[1] == "0.50  cat  [20, 40, 100, 100]  #3"


@settings(max_examples=60, deadline=None)
@given(st.integers(0, 999), st.sampled_from([0, 0.02, 0.5, 0.98, 1]), st.sampled_from([3, 9, 900]))
def test_run_lengths_are_pycocotools_own(seed, share, side):
    coco = pytest.importorskip("pycocotools.mask")
    random = np.random.default_rng(seed)
    crop, origin = random.random((9, 7)) < share, random.integers(-3, side, 2) * (seed % 3 > 0)
    masks = InstanceMasks([crop], [origin], (side, side - 2))
    expected = coco.encode(np.asfortranarray(masks.full()[0], np.uint8))
    assert masks.run_lengths() == [expected | {"counts": expected["counts"].decode()}]


def test_an_empty_result_has_the_same_arrays():
    kinds = [{name: a.dtype for name, a in one.to_arrays().items()} for one in (rich(), rich()[:0])]
    assert kinds[0] == kinds[1] and {"keypoints", "track_ids", "masks_rle"} < kinds[0].keys()


def test_fastdeploys_json_holds_every_column():
    for result in (rich(), rotated()):
        assert json_to_detection(fd_result_to_json(result)) == result
    assert json.loads(json.loads(fd_result_to_json(rich()))["masks"][0])["shape"] == [60, 80]


@pytest.mark.parametrize(
    ("other", "beyond"),
    [
        (rich(), 0),
        (rich(np.roll(FULL, -1, axis=2)), 0),
        (rich(np.roll(FULL, -9, axis=2)), 2),
        (rich(keypoints=JOINTS + np.float32([3, 0, 0])), 2),
        (rich(keypoints=JOINTS * np.float32([1, 1, 0.9])), 2),
        (plain(), 2),
    ],
    ids=range(6),
)
def test_verify_compares_masks_and_keypoints(other, beyond):
    agreement = other[::-1].compare(rich(), TOLERANCES["fp32"], (other, rich()))
    assert (agreement.beyond_tolerance, agreement.holds) == (beyond, not beyond)


def test_verify_compares_corners_from_any_start():
    turned, tilted = (90, 70, 60, 100, 30, 70, 60, 40), (50, 40, 90, 60, 70, 100, 30, 80)
    for other, holds in ((rotated(turned), True), (rotated(tilted), False)):
        assert other.compare(rotated(), TOLERANCES["fp32"], (other, rotated())).holds == holds


def test_a_fastapi_route_can_return_a_result_or_its_dict():
    fastapi, client = pytest.importorskip("fastapi"), pytest.importorskip("fastapi.testclient")
    app = fastapi.FastAPI()
    app.get("/result")(lambda: rich())
    app.get("/dict")(lambda: rich().to_dict())
    answers = [client.TestClient(app).get(path).json() for path in ("/result", "/dict")]
    assert answers == [rich().to_dict()] * 2


def test_to_pandas():
    pytest.importorskip("pandas")
    table = rich().to_pandas()
    row = table.drop(columns="keypoints").iloc[0].tolist()
    assert row == ["cat", 0, 0.5, 20, 40, 100, 100, 3, 1600]
    assert list(rich()[:0].to_pandas().columns) == list(table.columns)
    assert ClassifyResult([1], [0.5], names="ab").to_pandas().values.tolist() == [["b", 1, 0.5]]


def test_to_supervision():
    supervision = pytest.importorskip("supervision")
    found = rich().to_supervision()
    assert found.area.tolist() == [1600, 400] and found.tracker_id.tolist() == [3, -1]
    assert found[found.confidence > 0.6]["class_name"].tolist() == ["dog"]
    assert supervision.MaskAnnotator().annotate(BLACK.copy(), found)[60, 40].any()
    assert (
        supervision.OrientedBoxAnnotator().annotate(BLACK.copy(), rotated().to_supervision()).any()
    )
    assert len(rich()[:0].to_supervision()) == 0


def test_thresholds_for_each_class():
    assert plain().filter({"cat": 0.6}).class_names == ["dog"]
    assert plain().filter({"cat": 0.5, 1: 0.8}).class_names == ["cat"]
    with pytest.raises(OptionError, match="Did you mean 'cat'"):
        plain().filter({"cats": 0.5})


def test_crops_are_clipped_copies():
    result = plain()
    result.boxes[0] = [-5, -5, 10.4, 9.6]
    first, second = result.crops(PHOTO)
    np.testing.assert_array_equal(first, PHOTO[:10, :10])
    assert second.shape == (30, 30, 3) and not np.shares_memory(second, PHOTO)


def test_a_result_of_a_file_draws_itself(tmp_path):
    result = plain()
    assert result._repr_png_() is None
    with pytest.raises(InputError, match="Pass the image"):
        result.plot()
    result.source = str(tmp_path / "photo.png")
    cv2.imwrite(result.source, PHOTO)
    saved = result.filter(0.1).save(tmp_path / "new" / "é.png")
    for file in (saved, io.BytesIO(result._repr_png_())):
        np.testing.assert_array_equal(np.array(Image.open(file))[..., ::-1], result.plot(PHOTO))
    with pytest.raises(OptionError, match="suffix of an image format"):
        result.save(tmp_path / "photo.txt")


def test_masks_joints_and_tracks_are_drawn():
    picture = rich().plot(BLACK, tags=False)
    assert picture[70, 20].tolist() == [*class_colour(3)] and not picture[:38].any()
    assert np.abs(picture[55, 55] - np.divide(class_colour(3), 2)).max() <= 0.5
    assert picture[60, 40, 2] == 255 and (picture[80, 60] == picture[55, 55]).all()
    assert not picture[95, 80].any()


def test_tags_in_a_crowd_do_not_bury_each_other():
    def letters(count):
        boxes = np.float32([[60 + n, 50 + n, 190, 110] for n in range(count)])
        scores, labels = np.full(count, 0.5, np.float32), np.zeros(count, np.int32)
        picture = DetectionResult.from_arrays(boxes, scores, labels, ["cat"]).plot(BLACK)
        return (picture.min(axis=2) > 160).sum()

    assert letters(4) == 4 * letters(1) > 0 and letters(50) % letters(1) == 0


@pytest.mark.skipif(native.library() is None, reason="the C++ kernels were not built")
@pytest.mark.parametrize("line", [0, 1, 2, 5])
def test_the_kernel_and_numpy_paint_alike(line):
    random = np.random.default_rng(line)
    boxes = (random.integers(-80, 500, (60, 4)) / 2).tolist()
    boxes += [[np.nan, 0, 1, 1], [-1e30, 5, 1e30, 50], [0, 0, np.inf, 1]]
    shapes = (9, 20), (12, 7), (5, 1), (130, 300)
    inks = [Ink.of(random.integers(0, 256, shape)) for shape in shapes]
    marks = [
        (box, tuple(random.integers(0, 256, 3).tolist()), inks[: n % 4])
        for n, box in enumerate(boxes)
    ]
    for some in (marks, [((5, 5, 9, 9), (1, 2, 3), inks)]):
        pictures = PHOTO.copy(), PHOTO.copy()
        cpu.paint(pictures[0], some, line, (255, 200, 0))
        reference.paint(pictures[1], some, line, (255, 200, 0))
        np.testing.assert_array_equal(*pictures)
        assert (pictures[0] != PHOTO).any()
