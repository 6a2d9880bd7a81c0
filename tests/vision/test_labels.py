import json

import pytest

from deployrt.configs.labels import MAX_CLASSES, read_labels
from deployrt.errors import ModelError

NAMES = ("yes", "no", "007", "1.50", "traffic light", "行人", "#", "a, b")
LINES = "\n".join(NAMES)


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_labels(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.replace("\n", "\r\n"),
        LINES.replace("\n", "\r"),
        "# My classes\n\n" + LINES.replace("\n", " \t\n\n  ") + "\n\n",
        *(
            "\n".join(f"{i}{mark}{name}" for i, name in enumerate(NAMES))
            for mark in (" ", ": ", ",")
        ),
    ],
    ids=["plain", "bom", "utf-16", "crlf", "cr", "spaced", "numbered", "colons", "commas"],
)
def test_text_files_as_people_save_them(read, content):
    assert read("labels.txt", content) == NAMES


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.yaml", "nc: 8\nnames: [yes, no, 007, 1.50, traffic light, 行人, '#', 'a, b']"),
        ("labels.json", json.dumps(NAMES)),
        ("labels.JSON", json.dumps(NAMES).replace('"1.50"', "1.50")),
        ("config.json", json.dumps({"id2label": dict(reversed(list(enumerate(NAMES))))})),
    ],
)
def test_yaml_and_json(read, name, content):
    assert read(name, content) == NAMES


def test_numbers_that_are_not_ids_stay_in_the_name(read):
    assert read("coins.txt", "1 euro\n2 euro\n") == ("1 euro", "2 euro")
    assert read("digits.txt", "0\n1\n") == ("0", "1")


def test_a_gap_in_the_ids_shifts_nothing(read):
    assert read("data.yml", "names: {0: cat, 2: dog}") == ("cat", "1", "dog")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels.txt", "\n\n", "is empty"),
        ("labels.txt", "# Only a note\n", "no class names"),
        ("labels.txt", "cat\ncafé\n".encode("cp1252"), "line 2.*UTF-8"),
        ("labels.txt", "x\n" * (MAX_CLASSES + 1), "100,000 classes"),
        ("labels.yml", "999999999: cat", "100,000 classes"),
        ("labels.yml", "train: images", "no class names"),
        ("labels.json", '["cat", ', "not valid JSON"),
        ("labels.json", "[" * 200_000, "not valid JSON"),
        ("labels.json", '["cat", null]', "class 1"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_errors_name_the_file(read, name, content, message):
    with pytest.raises(ModelError, match=message) as caught:
        read(name, content)
    assert name in str(caught.value)
