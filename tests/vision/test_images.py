"""Every form of an image gives the same pixels, or an error that names the cause."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from support.capped import run_capped

from deployrt.errors import InputError
from deployrt.media.images import MAX_PIXELS, MAX_SIDE, to_bgr

NOISE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
BGR = cv2.resize(NOISE, (64, 48), interpolation=cv2.INTER_CUBIC)
GREY = BGR[..., 1]
GREY_BGR = np.dstack([GREY] * 3)
PICTURE = Image.fromarray(BGR[..., ::-1].copy())


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def by_opencv(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


@pytest.fixture
def read_every_way(tmp_path):
    def read(data):
        path = tmp_path / "模型 目录" / "图 1.jpg"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        pixels = to_bgr(path)
        assert pixels.dtype == np.uint8 and pixels.flags.writeable
        with Image.open(path) as picture, path.open("rb") as file:
            forms = [str(path), data, bytearray(data), memoryview(data), file, picture, picture]
            for form in forms:
                np.testing.assert_array_equal(to_bgr(form), pixels)
        return pixels

    return read


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", kind) for kind in ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000")]
    + [(mode, "PNG") for mode in ("L", "LA", "P", "RGBA", "1")]
    + [("L", "JPEG"), ("P", "BMP")],
)
def test_files_give_what_opencv_reads(read_every_way, mode, kind):
    data = saved(PICTURE.convert(mode), kind)
    np.testing.assert_array_equal(read_every_way(data), by_opencv(data))


@pytest.mark.parametrize(("kind", "most_error"), [("TIFF", 0), ("JPEG", 4)])
def test_cmyk(read_every_way, kind, most_error):
    options = {"quality": 100} if kind == "JPEG" else {}
    pixels = read_every_way(saved(PICTURE.convert("CMYK"), kind, **options))
    assert cv2.absdiff(pixels, BGR).max() <= most_error


@pytest.mark.filterwarnings("error")
def test_a_palette_with_transparency_and_an_animation(read_every_way):
    indexed = PICTURE.quantize(64)
    expected = np.asarray(indexed.convert("RGB"))[..., ::-1]
    transparent = saved(indexed, "PNG", transparency=bytes(range(64)))
    animated = saved(indexed, "GIF", save_all=True, append_images=[indexed.rotate(180)])
    for data in (transparent, animated):
        np.testing.assert_array_equal(read_every_way(data), expected)


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pnm"])
@pytest.mark.parametrize(
    ("pixels", "expected"), [(BGR, BGR), (GREY, GREY_BGR)], ids=["bgr", "grey"]
)
def test_sixteen_bit_files(read_every_way, suffix, pixels, expected):
    data = cv2.imencode(suffix, pixels.astype(np.uint16) * 257)[1].tobytes()
    np.testing.assert_array_equal(read_every_way(data), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_exif_rotation_is_applied_once(read_every_way, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(PICTURE, kind, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    expected = by_opencv(data) if kind == "JPEG" else np.asarray(upright)[..., ::-1]
    assert expected.shape[:2] == ((48, 64) if orientation < 5 else (64, 48))
    np.testing.assert_array_equal(read_every_way(data), expected)
    np.testing.assert_array_equal(to_bgr(upright), expected)


def test_damaged_exif_does_not_lose_the_photo():
    data = saved(PICTURE, "PNG", exif=b"Exif\0\0nonsense")
    np.testing.assert_array_equal(to_bgr(data), BGR)


@pytest.mark.parametrize(
    "array", [BGR, BGR[5:20, 9:30], BGR[::-1, ::-1], np.asfortranarray(BGR), BGR[:1, :1]]
)
def test_a_good_array_is_returned_as_it_is(array):
    assert to_bgr(array) is array


class Tensor:
    def __array__(self, dtype=None, copy=None):
        return BGR


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (GREY, GREY_BGR),
        (GREY[::-1, ::-1], GREY_BGR[::-1, ::-1]),
        (GREY[..., None], GREY_BGR),
        (np.dstack([GREY, GREY // 2]), GREY_BGR),
        (np.dstack([BGR, GREY]), BGR),
        (BGR.astype(np.uint16) * 257, BGR),
        ((BGR.astype(np.uint16) << 8).astype(">u2"), BGR),
        (BGR.astype(np.int64), BGR),
        (BGR.astype(np.float32), BGR),
        (np.zeros((2, 2, 3)), np.zeros((2, 2, 3), np.uint8)),
    ],
)
def test_other_arrays_are_converted_and_left_alone(image, expected):
    image = image.view()
    image.flags.writeable = False
    np.testing.assert_array_equal(to_bgr(image), expected, strict=True)


def test_anything_that_numpy_can_view():
    np.testing.assert_array_equal(to_bgr(Tensor()), BGR)


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (6000, 8000)], ids=str)
def test_extreme_sizes(size):
    data = saved(Image.new("L", size[::-1], 200), "JPEG")
    pixels = to_bgr(data)
    assert pixels.shape == (*size, 3)
    assert pixels[-1, -1].tolist() == [200] * 3


def test_twelve_bit_data_gets_a_warning(caplog):
    assert to_bgr(np.full((2, 2), 4000, np.uint16))[0, 0, 0] == 15
    assert "12-bit" in caplog.text


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (None, "is None. cv2.imread"),
        (BGR[:0], r"empty: its shape is \(0, 64, 3\)"),
        (np.array([]), "empty"),
        (Image.new("RGB", (0, 4)), "empty"),
        (BGR / 255, "range is unclear"),
        (np.ones((2, 2, 3)), "range is unclear"),
        (BGR / 60, "range is unclear"),
        (BGR - 128.0, "range is unclear"),
        (BGR * np.nan, "range is unclear"),
        (BGR.astype(np.int32) * 4, "range is unclear"),
        (BGR.astype(np.uint16), "would be black"),
        (BGR > 9, "type bool"),
        (BGR.transpose(2, 0, 1), "channels come first"),
        (BGR[None], "batch_predict"),
        ([BGR], "batch_predict"),
        (BGR.ravel(), "tobytes"),
        (3, "not int"),
        (b"", r"empty \(0 bytes\)"),
        (b"<html>Not found</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        ("no such file.jpg", "no such file.jpg: No such file"),
        ("nul\0.jpg", "Cannot read"),
        (".", "Cannot read the image"),
        ("https://example.invalid/a.jpg", "Download it first"),
        (np.broadcast_to(np.uint8(0), (MAX_PIXELS // 1000 + 1, 1000)), "too large"),
        (np.broadcast_to(np.uint8(0), (1, MAX_SIDE + 1, 3)), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_errors_name_the_cause(image, message):
    with pytest.raises(InputError, match=message):
        to_bgr(image)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF"])
@pytest.mark.parametrize("part", [0.005, 0.5, 0.95])
def test_a_cut_file_is_an_error_not_a_grey_picture(tmp_path, kind, part):
    data, path = saved(PICTURE, kind), tmp_path / "cut.img"
    path.write_bytes(data[: int(len(data) * part)])
    with pytest.raises(InputError, match=r"cut\.img"):
        to_bgr(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_damaged_bytes_raise_only_our_error(kind):
    random, refused = np.random.default_rng(0), 0
    for _ in range(60):
        data = bytearray(saved(PICTURE, kind))
        data[random.integers(0, 200)] = random.integers(0, 256)
        try:
            assert to_bgr(data).shape[2] == 3
        except InputError:
            refused += 1
    assert refused


def test_the_pixel_limit_is_applied_before_decoding(tmp_path):
    for side in (13_300, 60_000, 2**31 - 1):  # Ours, Pillow's, and the most that PNG can declare.
        data = bytearray(saved(PICTURE, "PNG"))
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
        (tmp_path / f"{side}.png").write_bytes(data)
    setup = """
        import pathlib, PIL.Image
        from deployrt.errors import InputError
        from deployrt.media.images import to_bgr
        PIL.Image.init()
    """
    code = f"""
        for path in pathlib.Path({str(tmp_path)!r}).iterdir():
            try:
                to_bgr(path)
            except InputError as error:
                print(error)
    """
    assert run_capped(setup, code, megabytes=50, cpu_seconds=5).count("is too large") == 3
