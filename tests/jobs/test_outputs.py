"""No failure or stop leaves a cut file or costs an earlier one, and a run can be resumed."""

import io
import json
import os
import resource
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.file_server import tree
from support.videos import frame_starts, play

from deployrt import InputError, OptionError
from deployrt.jobs import predict_all

ALL = {"output": "out", "json_lines": "out/found.jsonl", "coco": "out/coco.json"}


class After:
    """A sink that acts once it has seen ``count`` records."""

    def __init__(self, count, action):
        self.count, self.action, self.records = count, action, []

    def prepare(self, record): ...

    def write(self, record, prepared):
        self.records.append(record)
        if len(self.records) == self.count:
            self.action()

    def close(self, complete):
        self.complete = complete


def stopped_after(count, model, **options):
    stop = threading.Event()
    totals = predict_all(model, "in", sinks=[After(count, stop.set)], stop=stop, **ALL, **options)
    assert not totals.complete and count <= totals.done < count + 7
    return totals


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def assert_all_whole():
    for path in Path("out").iterdir():
        assert not path.name.startswith(".")
        read = {".mp4": play, ".jsonl": lines, ".json": lambda path: json.loads(path.read_text())}
        read.get(path.suffix, str)(path)


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def earlier(model, here):
    totals = predict_all(model, "in", **ALL)
    assert (totals.done, totals.failed, totals.complete) == (52, 0, True)
    return tree(here / "out")


def test_a_stopped_run_keeps_its_part_under_other_names(model, earlier, here):
    done = stopped_after(15, model).done
    stopped_after(15, model)
    assert_all_whole()
    assert tree(here / "out").items() >= earlier.items()
    assert len(lines("out/found.incomplete.jsonl")) == done
    assert len(play("out/a_annotated.incomplete.mp4")[0]) == done - 12
    assert Path("out/coco.incomplete-2.json").exists()
    assert predict_all(model, ".").done == 52  # Nor are those parts taken for inputs.


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_any_failure_closes_the_files(model, earlier, here, error):
    def fail():
        raise error

    sink, threads = After(40, fail), set(threading.enumerate())
    with pytest.raises(error):
        predict_all(model, "in", sinks=[sink], **ALL)
    assert_all_whole()
    assert not sink.complete and tree(here / "out").items() >= earlier.items()
    assert not [one for one in set(threading.enumerate()) - threads if "deployrt" in one.name]


def test_inputs_that_all_fail_replace_nothing(model, earlier, here):
    for path in Path("in").iterdir():
        path.write_text("spoilt")
    assert predict_all(model, "in", **ALL).failed == 14
    assert tree(here / "out") == earlier


def test_a_damaged_videos_copy_does_not_replace_the_whole_one(model, earlier, here):
    clip = Path("in/a.mp4")
    data, starts = clip.read_bytes(), frame_starts(clip)
    clip.write_bytes(data[: starts[12]] + bytes(starts[15] - starts[12]) + data[starts[15] :])
    assert predict_all(model, clip, output="out").failed == 1
    assert tree(here / "out").items() > earlier.items()


@pytest.mark.parametrize(
    ("source", "kind", "name"),
    [
        ("in", "json_lines", "found"),
        ("in", "coco", "coco.json"),
        ("in/00.png", "coco", "coco.json"),
        ("in/00.png", "output", "00_annotated.png"),
        ("in/a.mp4", "output", "a_annotated.mp4"),
    ],
)
def test_a_full_disk_names_the_file(model, earlier, here, source, kind, name):
    with pytest.raises(OSError, match=f"Cannot write .*out/{name}"), files_limited_to(100):
        predict_all(model, source, **{kind: ALL[kind]})
    assert_all_whole()
    assert tree(here / "out").items() >= earlier.items()


def test_reports_go_through_links_and_into_devices(model, here):
    Path("real.json").write_text("earlier")
    Path("real.json").chmod(0o600)
    os.symlink("real.json", "link.json")
    predict_all(model, "in/00.png", coco="link.json", json_lines=os.devnull)
    assert json.loads(Path("real.json").read_text()) and Path("link.json").is_symlink()
    assert Path("real.json").stat().st_mode & 0o777 == 0o600 and not Path(os.devnull).is_file()


@pytest.mark.parametrize("count", [3, 15, 40])
@pytest.mark.parametrize("is_first_run", [True, False])
def test_resuming_gives_the_files_of_a_whole_run(model, earlier, here, count, is_first_run):
    if is_first_run:
        shutil.rmtree("out")
    stopped_after(count, model)
    with open(f"out/found{'' if is_first_run else '.incomplete'}.jsonl", "a") as file:
        file.write('{"version": 1, "source": "in/0')  # As a kill may leave it.
    new = After(0, None)
    totals = predict_all(model, "in", resume=True, sinks=[new], **ALL)
    assert tree(here / "out").items() >= earlier.items()
    assert totals.done + totals.resumed == 52 and len(new.records) == totals.done
    assert totals.resumed >= {3: 3, 15: 12, 40: 32}[count]
    assert predict_all(model, "./in/", resume=True, **ALL).done == 0
    assert tree(here / "out").items() >= earlier.items()


def test_resuming_tries_failures_again_and_takes_new_files(model):
    odd = os.fsdecode(b"in/\xff.png")
    os.rename("in/03.png", odd)
    Path("in/03.png").touch()
    assert predict_all(model, "in/*.png", json_lines="found", resume=True).failed == 1
    for name in ("in/03.png", "in/new.png"):
        shutil.copy(odd, name)
    assert predict_all(model, "in/*.png", json_lines="found", resume=True).done == 2
    sources = [line["source"] for line in lines("found") if "detections" in line]
    assert len(set(sources)) == len(lines("found")) == 14


def test_resuming_refuses_what_it_cannot_continue(model, earlier, here):
    for other in ({"conf_threshold": 0.9}, {"classes": 1}):
        with pytest.raises(OptionError, match="another model, thresholds or classes"):
            predict_all(model, "in", resume=True, **ALL, **other)
    with pytest.raises(OptionError, match="needs --json FILE"):
        predict_all(model, "in", resume=True, json_lines=io.StringIO())
    Path("notes").write_text("my only notes")
    for name in ("notes", "out/coco.json"):
        with pytest.raises(InputError, match="line 1 is not"):
            predict_all(model, "in", resume=True, json_lines=name)
    assert tree(here / "out") == earlier


def test_the_first_releases_lines_can_be_resumed(model, earlier):
    whole = lines("out/found.jsonl")
    old = [{k: v for k, v in line.items() if k not in ("setup", "last")} for line in whole[:35]]
    Path("old").write_text("".join(f"{json.dumps(line)}\n" for line in old))
    predict_all(model, "in", json_lines="old", resume=True)
    assert lines("old") == old + whole[35:]
