import json
import os
import signal
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest
from support.videos import moving, play, record

from deployrt import BackendError, InputError, OptionError
from deployrt.cli import main
from deployrt.jobs import Progress, predict_all, verify_backends
from deployrt.jobs.sinks.counts import CountsSink
from deployrt.media.items import image_item
from deployrt.vision.runner import Runner

PHOTOS = [f"in/{number:02}.png" for number in range(12)]


@pytest.fixture
def cli(tiny, capsys):
    def run(*words):
        code = main(["predict", "-m", str(tiny), "--no-save", *words])
        return code, *capsys.readouterr()

    return run


def test_progress_comes_in_stages(model):
    seen = []
    predict_all(model, ["in/a.mp4", *PHOTOS[:2]], progress=seen.append)
    images, frames = (list(steps) for _, steps in groupby(seen, lambda step: step.stage))
    assert images == [Progress("", "image", done, 2) for done in range(3)]
    assert frames == [Progress("a.mp4", "frame", done, 20) for done in range(21)]


def test_a_keyword_that_the_task_lacks_is_an_error(model, cli):
    with pytest.raises(OptionError, match="topk does not apply"):
        predict_all(model, "in", topk=3)
    code, _, err = cli("in", "--set", "topk=3")
    assert code == 2 and "topk does not apply" in err


@pytest.mark.parametrize("batch_size", [1, 5])
@pytest.mark.parametrize("error", [InputError("refused"), MemoryError(), BackendError("lost")])
def test_a_picture_that_fails_in_the_network(model, monkeypatch, batch_size, error):
    expected, run_many = [model.predict(photo) for photo in PHOTOS], model.run_many
    bad = model.accept(PHOTOS[5]).pixels

    def refuse_one(batches):
        for batch in batches:
            if any((picture.pixels == bad).all() for picture in batch):
                raise error
            yield batch

    monkeypatch.setattr(model, "run_many", lambda b, *rest: run_many(refuse_one(b), *rest))
    records = Runner([model], max_batch=batch_size).map(
        map(image_item, PHOTOS), model.settings_for()
    )
    assert all(next(records).result == result for result in expected[:5])
    if isinstance(error, BackendError):
        with pytest.raises(BackendError):
            next(records)
    else:
        assert PHOTOS[5] in str(next(records).error)
        assert [one.result for one in records] == expected[6:]


def test_an_image_that_found_no_memory_is_tried_once_more(model):
    failures = [MemoryError]

    def load():
        if failures:
            raise failures.pop()
        return PHOTOS[0]

    (only,) = Runner([model]).map([image_item("a")._replace(load=load)], model.settings_for())
    assert only.result == model.predict(PHOTOS[0])


def test_a_source_after_the_classes_is_a_source(cli):
    Path("names").write_text("person\nbus\nn/a\n")
    os.mkdir("bus")
    words = ("--labels", "names", "--json", "-", "--classes", "person", "bus", "n/a")
    for sources, count in ((["in/00.png"], 1), (["in/0*.png", "in/a.mp4"], 30), (["in"], 52)):
        code, out, err = cli(*words, *sources)
        assert (code, len(out.splitlines())) == (0, count) and "bundled" not in err
    assert "absent.jpg does not exist" in cli(*words, "absent.jpg")[2]
    assert "no class 'bsu'" in cli("in", *words, "bsu")[2]


def test_what_others_print_stays_out_of_the_results(cli, monkeypatch):
    prepare = CountsSink.prepare
    monkeypatch.setattr(CountsSink, "prepare", lambda *given: print("Ray") or prepare(*given))
    _, out, err = cli(PHOTOS[0])
    assert out.startswith(PHOTOS[0]) and "Ray" not in out and "Ray" in err


def test_resumed_totals_are_those_of_the_whole_job(cli):
    whole = cli("in")[1].splitlines()
    cli(*PHOTOS[:5], "in/a.mp4", "--json", "found")
    assert cli("in", "--json", "found", "--resume")[1].splitlines() == whole[5:]


def test_verify_from_python(tiny):
    found = verify_backends(tiny, "in/0*.png", backends=["openvino"], max_images=3, batch_size=2)
    assert found.agrees and found.images == 3 and found.checks[0].agreement.detections
    with pytest.raises(OptionError, match="no backend 'vino'"):
        verify_backends(tiny, backends=["vino"])


def test_sigterm_ends_the_command_with_whole_files(tiny):
    record(Path("long.mp4"), moving(20) * 100, "mpeg4")
    words = ["predict", "long.mp4", "-m", tiny, "--json", "-", "--coco", "coco.json"]
    Path("coco.json").write_text("earlier")
    command = [sys.executable, "-m", "deployrt", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()  # The pipe soon fills, so the run cannot end before the signal.
        process.send_signal(signal.SIGTERM)
        frames = 1 + len(process.stdout.readlines())
    assert process.returncode == 143 and Path("coco.json").read_text() == "earlier"
    assert len(play("predictions/long_annotated.mp4")[0]) == frames < 2000
    assert isinstance(json.loads(Path("coco.incomplete.json").read_text()), list)


def test_a_second_signal_exits_at_once():
    code = """if True:
        import signal
        from deployrt.cli.signals import stop_on_signal
        with stop_on_signal() as stop:
            for _ in range(2):
                signal.raise_signal(signal.SIGTERM)
                print(stop.is_set(), flush=True)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (143, "True\n")
