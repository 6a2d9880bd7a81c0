"""With an engine for batches, videos run at once, and every file is as it would be without."""

import shutil
import threading
from pathlib import Path

import pytest
from support.file_server import tree
from support.videos import play

from deployrt import BackendError
from deployrt.cli import main
from deployrt.jobs import predict_all, run
from deployrt.media.video import VideoReader
from deployrt.vision import job_option, job_runner

ALL = {"output": "out", "json_lines": "out/found.jsonl", "coco": "out/coco.json"}


@pytest.fixture
def batched(model, monkeypatch):
    """Call it to give the model a batch of four. The first video then waits for the second."""
    run_many, items = model.run_many, VideoReader.items

    def switch(failure=None):
        second_is_read = threading.Event()

        def held_back(video):
            assert video.path.name != "a.mp4" or second_is_read.wait(60)
            yield from items(video)
            if video.path.name == "b.mp4":
                second_is_read.set()
                if failure:
                    raise failure

        def singly(batches, *rest):
            return run_many(([picture] for batch in batches for picture in batch), *rest)

        monkeypatch.setattr(type(model), "max_batch", 4)
        monkeypatch.setattr(model, "run_many", singly)
        monkeypatch.setattr(VideoReader, "items", held_back)
        monkeypatch.setattr(run, "usable_cores", lambda: 4)

    return switch


@pytest.mark.parametrize("outputs", [ALL, {"json_lines": ALL["json_lines"]}])
def test_videos_at_once_write_the_same_files(model, batched, here, outputs):
    Path("in/c.mp4").write_text("spoilt")
    Path("in/d.mp4").write_bytes(Path("in/a.mp4").read_bytes())
    predict_all(model, "in", **outputs)
    expected = tree(here / "out")
    shutil.rmtree("out")
    batched()
    totals = predict_all(model, "in", **outputs)
    assert (totals.done, totals.failed) == (72, 1) and tree(here / "out") == expected


def test_a_stop_leaves_nothing_of_a_video_that_was_not_reached(model, batched, here):
    batched()
    stop = threading.Event()
    predict_all(
        model, "in/*.mp4", stop=stop, progress=lambda at: at.done == 5 and stop.set(), **ALL
    )
    assert set(map(str, tree(here / "out"))) == {"a_annotated.mp4", "found.jsonl", "coco.json"}
    lines = Path("out/found.jsonl").read_text().splitlines()
    assert len(lines) == len(play("out/a_annotated.mp4")[0]) == 5


def test_a_later_videos_failure_comes_after_the_lines_before_it(model, batched):
    batched(BackendError("lost"))
    with pytest.raises(BackendError, match="lost"):
        predict_all(model, "in/*.mp4", json_lines="found")
    assert len(Path("found").read_text().splitlines()) == 40


def test_only_a_long_job_warms_up(model, batched, monkeypatch):
    sizes = []
    batched()
    monkeypatch.setattr(model, "warm_up", lambda settings, picture: sizes.append(picture.size))
    predict_all(model, "in/*.png")
    assert not sizes
    monkeypatch.setattr(job_runner, "LONG_JOB", 12)
    predict_all(model, "in/*.png")
    assert sizes == [model.accept("in/00.png").size]


def test_the_command_knows_the_length_before_the_backend_starts(tiny, monkeypatch):
    asked = []

    def note(spec, option, length):
        asked.append((length, option.trt_option.requested_batch_size))
        raise BackendError("far enough")

    monkeypatch.setattr(job_option, "option_for_job", note)
    for flags in ([], ["--batch-size", "8"]):
        main(["predict", "in", "-m", str(tiny), "--no-save", *flags])
    assert asked == [(52, None), (52, 8)]
