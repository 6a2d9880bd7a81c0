"""Files that decoders read without complaint, though the pixels are not the picture."""

import io
import os
import tempfile
import threading

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFile
from support.capped import run_capped

from deployrt.errors import InputError
from deployrt.media import images, jpeg
from deployrt.media.images import to_bgr

BGR = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
END = b"\xff\xd9"
JPEGS = {
    "plain": (BGR, []),
    "grey": (BGR[..., 0], []),
    "progressive": (BGR, [cv2.IMWRITE_JPEG_PROGRESSIVE, 1]),
    "restarts": (BGR, [cv2.IMWRITE_JPEG_RST_INTERVAL, 4]),
}
DAMAGE = {
    "cut": lambda data, half: data[:half] + END,
    "nearly whole": lambda data, half: data[:-200] + END,
    "middle lost": lambda data, half: data[: half // 2] + data[half:],
    "zeros": lambda data, half: data[:half] + bytes(2000) + data[half + 2000 :],
}


def encoded(suffix, pixels=BGR, options=()):
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def is_reported(image, caplog):
    caplog.clear()
    try:
        to_bgr(image)
    except InputError:
        return True
    return bool(caplog.text)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", JPEGS)
def test_a_jpeg_that_lost_data_but_kept_its_end_marker(kind, damage, caplog):
    pytest.importorskip("simplejpeg")
    whole = encoded(".jpg", *JPEGS[kind])
    data = DAMAGE[damage](whole, len(whole) // 2)
    assert not is_reported(whole, caplog)
    assert is_reported(data, caplog) and is_reported(Image.open(io.BytesIO(data)), caplog)


@pytest.mark.parametrize(
    "quirk",
    [
        lambda data: data + bytes(999),
        lambda data: data + data,
        lambda data: data[:-2] + bytes(300) + END,
        lambda data: data[:-2] + b"0123456789" + END,
        lambda data: data[:20] + b"abc" + data[20:],
    ],
)
def test_cameras_quirks_are_not_damage(quirk, caplog):
    data = encoded(".jpg")
    np.testing.assert_array_equal(to_bgr(quirk(data)), to_bgr(data))
    assert not caplog.text


def test_a_cut_is_still_reported_where_pillow_decodes(monkeypatch, caplog):
    data = encoded(".jpg")
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # As many libraries set it.
    assert is_reported(data[:5000], caplog)
    assert is_reported(data[:20] + b"abc" + data[20:5000] + END, caplog)
    expected = to_bgr(data)
    monkeypatch.setattr(jpeg, "_simplejpeg", lambda: None)
    assert is_reported(data[:5000] + END, caplog)
    np.testing.assert_array_equal(to_bgr(data), expected)


def test_a_pil_image_is_taken_as_its_owner_left_it():
    edited, drafted = (Image.open(io.BytesIO(encoded(".jpg"))) for _ in range(2))
    edited.paste((255, 0, 0), (0, 0, 128, 96))
    drafted.draft("RGB", (64, 48))
    assert (to_bgr(edited) == (0, 0, 255)).all() and to_bgr(drafted).shape == (48, 64, 3)


@pytest.mark.parametrize(
    ("suffix", "channels"), [(".png", 3), (".png", 4), (".tif", 3), (".tif", 4), (".ppm", 3)]
)
def test_few_bits_of_colour_in_a_sixteen_bit_file(suffix, channels, caplog, tmp_path):
    def file(bits):
        pixels = np.dstack([BGR.astype(np.uint16) << (bits - 8), np.full((96, 128), 65535)])
        path = tmp_path / f"{bits}{suffix}"
        path.write_bytes(encoded(suffix, pixels[..., :channels].astype(np.uint16)))
        return path

    with pytest.raises(InputError, match=f"8{suffix} is 16-bit"):
        to_bgr(file(8))
    for bits in (10, 12):
        assert is_reported(file(bits), caplog) and f"{bits}{suffix} is nearly black" in caplog.text
    assert not is_reported(file(16), caplog)
    assert not is_reported(encoded(suffix, np.zeros((4, 4, 3), np.uint16)), caplog)
    assert not is_reported(encoded(suffix, BGR // 20), caplog)


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP", "MPO"])
def test_further_pages_are_reported(kind, caplog):
    file, first = io.BytesIO(), Image.fromarray(BGR)
    first.save(file, kind, save_all=True, append_images=[first.rotate(180)])
    with Image.open(file) as picture:
        np.testing.assert_array_equal(to_bgr(file)[..., ::-1], picture.convert("RGB"))
    assert ("only the first" in caplog.text) == (kind != "MPO")


def test_a_tiffs_thumbnail_is_not_a_page(caplog):
    file, first = io.BytesIO(), Image.fromarray(BGR)
    first.save(file, "TIFF", save_all=True, append_images=[first.reduce(4)], tiffinfo={254: 1})
    np.testing.assert_array_equal(to_bgr(file)[..., ::-1], BGR)
    assert not caplog.text


class OnlyReads:
    def __init__(self, data):
        self.read = lambda: data


def test_whatever_reads_bytes_is_an_open_file():
    data = encoded(".png")
    for file in (tempfile.SpooledTemporaryFile(99), tempfile.NamedTemporaryFile()):  # noqa: SIM115
        with file:
            file.write(data)  # And not rewound, as after a look at its size.
            np.testing.assert_array_equal(to_bgr(file), BGR)
            assert not file.closed
        with pytest.raises(InputError, match="closed"):
            to_bgr(file)
    np.testing.assert_array_equal(to_bgr(OnlyReads(data)), BGR)


def test_files_that_give_no_bytes():
    class Upload:
        async def read(self): ...

    for file, advice in ((Upload(), r"\.file"), (io.StringIO(), "rb"), (OnlyReads(3), "must be")):
        with pytest.raises(InputError, match=advice):
            to_bgr(file)


def test_a_named_pipe_is_read_only_if_something_writes(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe.jpg")
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"pipe\.jpg is a pipe"):
        patch.setattr(images, "PIPE_WAIT_SECONDS", 0.01)
        to_bgr(pipe)
    monkeypatch.setattr(images, "PIPE_WAIT_SECONDS", 60)
    threading.Timer(0.05, pipe.write_bytes, [encoded(".png")]).start()
    np.testing.assert_array_equal(to_bgr(pipe), BGR)


def test_running_out_of_memory_is_the_files_error(tmp_path):
    for suffix in ("jpg", "png"):
        cv2.imwrite(str(tmp_path / f"scan.{suffix}"), np.zeros((5000, 5000), np.uint8))
    setup = f"""
        import pathlib
        from deployrt.errors import InputError
        from deployrt.media.images import to_bgr
        to_bgr({encoded(".jpg", BGR[:8, :8])!r})
    """
    code = f"""
        for path in pathlib.Path({str(tmp_path)!r}).iterdir():
            try:
                to_bgr(path)
            except InputError as error:
                print(error)
    """
    assert run_capped(setup, code, megabytes=60, cpu_seconds=20).count("memory for /") == 2
