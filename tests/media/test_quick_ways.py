"""The ways that spare the GIL give exactly what the full ways give."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from deployrt.errors import InputError
from deployrt.jobs.sinks.json_lines import json_line
from deployrt.jobs.text import json_text
from deployrt.media.decoding import decode
from deployrt.media.images import to_bgr
from deployrt.media.items import Item, image_item
from deployrt.media.jpeg import plain_jpeg
from deployrt.media.read_ahead import read_ahead
from deployrt.ops import native
from deployrt.ops.files import small_files, write_new_file
from deployrt.results.box_rows import tidy_text
from deployrt.results.detection import DetectionResult
from deployrt.vision.record import Record

RANDOM = np.random.default_rng(0)


def exif(orientation, order):
    tags = Image.Exif()
    tags.endian, tags[0x0112] = order, orientation
    return {"exif": tags.tobytes()}


@pytest.mark.parametrize(
    ("mode", "options", "is_plain"),
    [
        *(("RGB", {}, True), ("L", {}, True), ("RGB", {"progressive": True}, True)),
        *(("RGB", exif(turn, order), turn == 1) for turn in (1, 3, 6) for order in "<>"),
        ("RGB", {"xmp": b'<x tiff:Orientation="6"/>'}, False),
        ("RGB", {"xmp": b'<x tiff:Orientation="1"/>'}, True),
        ("RGB", {"xmp": b"<tiff:Orientation>1</tiff:Orientation>"}, True),
        ("RGB", {"xmp": b"<tiff:Orientation>8</tiff:Orientation>"}, False),
        ("CMYK", {}, False),
    ],
)
def test_a_jpeg_gives_the_same_pixels_either_way(tmp_path, mode, options, is_plain):
    pytest.importorskip("simplejpeg")
    picture = Image.fromarray(RANDOM.integers(0, 256, (24, 40, 3), np.uint8)).convert(mode)
    picture.save(path := tmp_path / "photo.jpg", **options)
    data = path.read_bytes()
    assert (plain_jpeg(data) is not None) == is_plain
    for given in (path, data):
        np.testing.assert_array_equal(to_bgr(given), decode(io.BytesIO(data), "photo"))
    assert all(plain_jpeg(data[:length]) is None for length in range(3, len(data) - 2, 7))


@pytest.mark.parametrize("source", ["a.jpg", 'c:\\"1e5,\n\x01.jpg', "é.jpg", "\x7f", "\udcff"])
@pytest.mark.parametrize("odd", [0.0625, -0.0004, 1e-5, 2e-6, 1e-4, 3e16, 1e30, np.inf])
def test_a_json_line_has_the_standard_librarys_text(source, odd):
    boxes, scores = RANDOM.random((200, 4), np.float32) * 900, RANDOM.random(200, np.float32)
    scores = np.maximum(scores, np.float32(0.01))
    boxes[0, 3], scores[1], scores[5:9] = odd, odd, scores[4]
    arrays = boxes, scores, RANDOM.integers(0, 3, 200, np.int32)
    result, as_lists = (DetectionResult.from_arrays(*arrays, ("bus", "car")) for _ in range(2))
    assert as_lists.boxes  # From now on its rows are rounded one by one.
    assert json.dumps(result.to_dict()) == json.dumps(as_lists.to_dict())
    fields = {"version": 1, "source": source, "height": 3, "width": 4}
    expected = json_text(fields | as_lists.to_dict(tidy=True) | {"setup": "12e45678"})
    assert json_line(Record(image_item(source), (3, 4), result), "12e45678") == f"{expected}\n"


@pytest.mark.parametrize("names", [(), ("bus", 'é"\n', "bus", ""), ("bus",), ("\udcff",) * 4])
@pytest.mark.parametrize("count", [0, 1, 300])
def test_a_frames_line_has_that_text_too(names, count):
    magnitudes = 10.0 ** RANDOM.integers(-4, 12, (count, 4))
    boxes = (RANDOM.uniform(-1, 1, (count, 4)) * magnitudes).astype(np.float32)
    scores, labels = RANDOM.integers(1, 41, count) / 40, RANDOM.integers(0, 4, count, np.int32)
    result = DetectionResult.from_arrays(boxes, scores.astype(np.float32), labels, names)
    if native.library() and len(names) != 1:
        assert (tidy_text(result) is None) == ("\udcff" in names)
    fields = {
        "version": 1,
        "source": "a.mp4",
        "frame": 7,
        "seconds": 0.233,
        "height": 3,
        "width": 4,
    }
    expected = json_text(fields | result.to_dict(tidy=True) | {"setup": "0", "last": True})
    item = Item("a.mp4", bytes, 7, 7 / 30, last=True)
    assert json_line(Record(item, (3, 4), result), "0") == f"{expected}\n"


def test_writing_in_one_call_makes_folders_and_replaces_nothing(tmp_path):
    first, second = str(tmp_path / "new/é"), str(tmp_path / "new/other")
    write_new_file(first, b"one")
    write_new_file(second, b"two")
    with pytest.raises(FileExistsError):
        write_new_file(second, b"three")
    assert [Path(one).read_bytes() for one in (first, second)] == [b"one", b"two"]


def test_only_a_small_regular_file_is_read_in_one_call(tmp_path):
    (small := tmp_path / "small é").write_bytes(content := RANDOM.bytes(70_000))
    (large := tmp_path / "large").write_bytes(bytes(1 << 20))
    os.mkfifo(pipe := tmp_path / "pipe")
    paths = [small, large, pipe, tmp_path, tmp_path / "absent", "", small, small]
    assert small_files(list(map(str, paths)), 200_000) == [content, *[None] * 5, content, None]
    assert small_files([f"{small}\0.jpg"], 200_000) == [None]


def test_photos_that_are_read_ahead_give_the_same_pixels_and_errors(tmp_path):
    def outcome(load):
        try:
            return load().tobytes()
        except InputError as error:
            return str(error)

    paths = [tmp_path / f"{number}.jpg" for number in range(40)]
    for number, path in enumerate(paths):
        picture = Image.fromarray(RANDOM.integers(0, 256, (24, 20 + number, 3), np.uint8))
        picture.save(path, "PNG" if number == 1 else "JPEG", **exif(6 if number == 2 else 1, "<"))
    paths[3].write_bytes(paths[3].read_bytes()[:-300])
    paths[4].write_bytes(b"")
    paths[5].unlink()
    items = list(read_ahead(paths, 2))
    assert [item.source for item in items] == list(map(str, paths))
    assert items[-1].size == ((24, 59) if native.library() else None)
    expected = [outcome(image_item(path).load) for path in paths]
    assert sum(isinstance(one, str) for one in expected) == 3
    for _ in range(2):
        assert [outcome(item.load) for item in items] == expected
