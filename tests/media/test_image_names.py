import unicodedata
from pathlib import Path

import pytest

from deployrt.configs.annotations import NameIndex
from deployrt.configs.image_names import find_files, find_names
from deployrt.errors import InputError

LIST = Path("result.json")
NAME = "caf\u00e9 1.jpg"


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


@pytest.mark.parametrize(
    "written",
    [
        f"../../label-studio/media/upload/4/{NAME}",
        f"C:/Users/me/{NAME}",
        f"/data/local-files/?d={NAME}",
        "/data/local-files/?d=site%5Ccaf%C3%A9%201.jpg",
        "s3://bucket/caf%C3%A9%201.jpg?signature=a/b",
        unicodedata.normalize("NFD", NAME),
    ],
)
def test_names_as_labelling_tools_write_them(tmp_path, written, caplog):
    files = touch(tmp_path, NAME, "other.jpg")
    assert find_files([written, "other.jpg"], tmp_path, LIST) == files
    assert find_names(files, ["other.jpg", written], LIST) == [1, 0]
    assert not caplog.text


def test_folders_tell_equal_names_apart(tmp_path, caplog):
    files = touch(tmp_path, "day/1.jpg", "night/1.jpg")
    assert find_files(["/old/day/1.jpg", "/old/night/1.jpg"], tmp_path, LIST) == files
    assert "found by name" in caplog.text
    assert find_names(files, ["/old/night/1.jpg", "1.jpg", "/old/day/1.jpg"], LIST) == [2, 0]
    with pytest.raises(InputError, match="could be"):
        find_files(["dusk/1.jpg"], tmp_path, LIST)
    with pytest.raises(InputError, match="could be"):
        find_names(files[:1], ["a/1.jpg", "b/1.jpg"], LIST)
    with pytest.raises(InputError, match="would both be"):
        find_files(["a/1.jpg", "1.jpg"], tmp_path / "day", LIST)


@pytest.mark.parametrize("name", ["Pi\u00e9ton", "\uc0ac\ub78c", "\u30d0\u30b9"])
def test_a_class_name_in_either_unicode_form(name):
    apart = unicodedata.normalize("NFD", name)
    assert NameIndex(["pieton", name]).find(apart) == NameIndex(["", apart]).find(name) == [1]
    assert NameIndex([apart.upper()]).find(name) == [0]
