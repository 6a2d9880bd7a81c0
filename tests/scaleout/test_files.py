"""A real local Ray, shared by these tests."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.classifiers import tiny_classifier
from support.serving import assert_loopback_only

import deployrt
from deployrt.media.images import to_bgr
from deployrt.scaleout import predict_files, ray_session


@pytest.fixture(scope="module")
def ray(model_folder):
    with ray_session() as ray:
        yield ray


@pytest.fixture(scope="module")
def alone(model_folder, photos):
    """What one process makes of each photo."""
    paths = [path for path in sorted(photos.iterdir()) if "broken" not in path.name]
    with deployrt.load(model_folder) as model:
        return {path: model.predict(path, 0.2, 0.6) for path in paths}


def test_private_ray_keeps_to_loopback(ray):
    import psutil  # Ray brings its own.

    assert [node["NodeManagerAddress"] for node in ray.nodes()] in (["127.0.0.1"], ["::1"])
    ours = {child.pid for child in psutil.Process().children(recursive=True)}
    # Read this way, a child that has just ended gives None instead of an error.
    children = [one for one in psutil.process_iter(["cmdline", "name"]) if one.pid in ours]
    # This is the process that asks the clouds' metadata services.
    assert not [one for one in children if "dashboard.py" in " ".join(one.info["cmdline"] or ())]
    raylets = [child for child in children if child.info["name"] == "raylet"]
    assert [raylet.environ()["RAY_USAGE_STATS_ENABLED"] for raylet in raylets] == ["0"]
    assert_loopback_only(os.getpid())


def test_equals_one_process_also_when_a_worker_is_killed(
    ray, model_folder, photos, alone, tmp_path
):
    odd = Path(os.fsdecode(os.fsencode(tmp_path) + b"/\xff.jpg"))
    shutil.copyfile(next(iter(alone)), odd)
    paths = [*sorted(photos.iterdir(), reverse=True), odd, tmp_path / "absent.jpg"]
    expected = {**alone, odd: next(iter(alone.values()))}
    killed, workers = tmp_path / "killed", tmp_path / "workers"
    workers.mkdir()

    def die_once(path, image, result):
        (workers / str(os.getpid())).touch()
        if "07" in Path(path).name and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    found = list(predict_files(paths, model_folder, None, None, 0.2, 0.6, 2, die_once))
    assert killed.exists()
    assert len(list(workers.iterdir())) >= 2
    assert [path for path, *_ in found] == paths
    for path, result, size in found:
        if path in expected:
            assert result == expected[path]
            assert result.class_names == expected[path].class_names
            assert size == to_bgr(path).shape[:2]
        else:
            assert (type(result), size) == (deployrt.InputError, None)
            assert path.name in str(result)


def test_file_that_always_kills_is_skipped_and_warnings_arrive(
    ray, alone, tmp_path, caplog, monkeypatch
):
    # This starts four workers, so the model is one that loads at once. It is of another task, too.
    deadly, harmless = list(alone)[:2]
    folder = tiny_classifier(tmp_path)
    with deployrt.load(folder) as model:
        expected = model.predict(harmless, topk=2)

    def die(path, image, result):
        if path == str(deadly):
            os.kill(os.getpid(), signal.SIGKILL)
        deployrt.log.logger.warning("heard from a worker")

    monkeypatch.chdir(tmp_path)  # The workers start elsewhere.
    Path("names.txt").write_text("\n".join("abcdefg"))
    how = {"workers": 1, "annotate": die, "topk": 2, "load_keywords": {"labels": "names.txt"}}
    first, second = predict_files([deadly, harmless], folder, **how)
    assert isinstance(first[1], deployrt.InputError)
    assert "workers died" in str(first[1])
    assert second[1] == expected and second[1].names == tuple("abcdefg")
    assert "heard from a worker" in caplog.messages


def test_command_joins_a_cluster_by_address(ray, model_folder, shared):
    # The child inherits the variables that keep this Ray on loopback.
    command = [sys.executable, "-m", "deployrt", "predict", shared / "images/bus.jpg", "--no-save"]
    command += ["--model", model_folder, "--ray", ray.get_runtime_context().gcs_address]
    assert "3 person, 1 bus" in subprocess.check_output(command, text=True)
    assert [node["Alive"] for node in ray.nodes()] == [True]


def test_bad_model_raises_our_own_error(ray, alone, tmp_path):
    with pytest.raises(deployrt.ModelError, match="absent"):
        list(predict_files(alone, tmp_path / "absent"))
    assert ray.is_initialized()


def test_arguments_are_checked_first():
    assert list(predict_files([], "model")) == []
    with pytest.raises(deployrt.OptionError, match="workers"):
        next(predict_files(["a.jpg"], "model", workers=0))
    with pytest.raises(deployrt.OptionError, match="single path"):
        next(predict_files("a.jpg", "model"))
