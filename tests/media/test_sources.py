"""Each real file counts once, however it is reached, or is reported."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.videos import SCENE

from deployrt.media.files import find_sources
from deployrt.media.images import to_bgr
from deployrt.media.marks import marked


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("photos", "out"):
        os.mkdir(folder)
    Path("photos/a.jpg").touch()


def found(*words, output=None):
    return [str(source.path) for source in find_sources(words, output and Path(output))[0]]


def write_copy(name):
    plain = cv2.imencode(Path(name).suffix, SCENE)[1].tobytes()
    Path(name).write_bytes(marked(plain, Path(name).suffix))
    np.testing.assert_array_equal(to_bgr(name), to_bgr(plain))


def test_one_file_by_many_ways(caplog):
    os.symlink("photos", "linked")
    os.symlink("photos/a.jpg", "0_latest.jpg")
    ways = ("photos", "linked", "linked/a.jpg", "*/*.jpg", ".", "out/../photos", "0_latest.jpg")
    assert found(*ways) == ["photos/a.jpg"] and not caplog.text


def test_links_that_are_files_in_their_own_right_are_reported(caplog):
    os.link("photos/a.jpg", "photos/b.jpg")
    assert len(found("photos")) == 2 and "photos/b.jpg and photos/a.jpg" in caplog.text


@pytest.mark.parametrize("name", ["pipe.jpg", "pipe.mp4", "pipe_annotated.jpg"])
def test_a_pipe_in_a_folder_is_reported_once(name):
    os.mkfifo(f"photos/{name}")
    sources, (problem,) = find_sources(["photos", "photos/*"])
    assert len(sources) == 1 and f"{name} is a pipe" in str(problem)


@pytest.mark.parametrize("output", [None, "out", "other", "."])
def test_copies_are_known_by_their_mark_and_not_their_name(output, caplog):
    for name in ("out/a_annotated.jpg", "photos/b_annotated_2.png"):
        write_copy(name)
    Path("photos/mine_annotated.jpg").touch()
    assert found(".", output=output) == ["photos/a.jpg", "photos/mine_annotated.jpg"]
    assert found("out", "photos/a.jpg", output=output) == ["photos/a.jpg"]
    assert "WARNING" not in caplog.text


def test_copies_that_are_asked_for_count_with_a_warning(caplog):
    write_copy("out/a_annotated.jpg")
    for words in (["out"], ["out/a_annotated.jpg", "photos"]):
        caplog.clear()
        assert "out/a_annotated.jpg" in found(*words) and "annotated copies" in caplog.text
    assert "but the copies" in str(find_sources(["out"], Path("out"))[1][0])


def test_the_first_releases_copies_have_no_mark(caplog):
    Path("out/a_annotated.jpg").touch()
    assert found(".", output="out") == ["photos/a.jpg"]
    assert len(found(".")) == 2 and "seem to be annotated copies" in caplog.text
