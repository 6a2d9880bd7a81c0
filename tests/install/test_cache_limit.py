import os
import pickle
import subprocess
import sys
import tarfile
import time
from types import SimpleNamespace

import pytest
from support.tiny_models import scaling_model

import deployrt
from deployrt.cache import Cache, holds
from deployrt.cache.files import sole_writer, staged_file, staging_path, write_problem
from deployrt.cache.limit import DEFAULT_LIMIT, NO_LIMIT, parse_size
from deployrt.cli import main
from deployrt.errors import OptionError
from deployrt.formats.store import ModelStore
from deployrt.hub.models import unpack_model

PAYLOAD = bytes(10_000)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOYRT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("DEPLOYRT_CACHE_LIMIT", raising=False)
    return tmp_path / "cache"


def room_for(count):
    return count * len(PAYLOAD) + 2000


def fill(root, *names):
    """Entries named KIND/KEY that nothing uses, oldest first."""
    for name in names:
        Cache(root, NO_LIMIT).get_or_build(*name.split("/"), lambda: PAYLOAD, "model")
        time.sleep(0.011)  # File times move in ticks.


def kept(root):
    return {f"{entry.kind}/{entry.path.stem}" for entry in Cache(root).entries()}


def archive_of(tmp_path, name):
    (tmp_path / name).write_bytes(name.encode().ljust(len(PAYLOAD)))
    with tarfile.open(tmp_path / f"{name}.tar", "w") as archive:
        archive.add(tmp_path / name, "model/weights")
    return tmp_path / f"{name}.tar"


def test_the_cheapest_to_remake_go_first(root):
    dearest_first = ["timing/t", "engine/e", "kernels/k", "graph/g"]
    fill(root, *dearest_first)
    for count in (4, 3, 2, 1, 0):
        Cache(root, room_for(count)).trim()
        assert kept(root) == set(dearest_first[:count])


def test_a_write_evicts_the_least_recently_used_of_a_kind(root):
    fill(root, "graph/a", "graph/b", "graph/c")
    changed = (root / "entries/graph/a.entry").stat().st_ctime_ns
    assert Cache(root).get("graph", "a") == PAYLOAD
    assert (root / "entries/graph/a.entry").stat().st_ctime_ns == changed
    Cache(root).entries()  # A listing is no use.
    Cache(root, room_for(3)).put("graph", "d", PAYLOAD, "model")
    assert kept(root) == {"graph/a", "graph/c", "graph/d"}


def test_a_write_that_fits_ranks_no_entry(root, monkeypatch):
    """Ranking them all at each write made a first load slower with every model in the cache."""
    fill(root, "graph/a", "engine/b")
    monkeypatch.setattr("deployrt.cache.eviction.last_used", pytest.fail)
    Cache(root, room_for(3)).put("graph", "c", PAYLOAD, "model")
    assert kept(root) == {"graph/a", "engine/b", "graph/c"}


def test_a_small_entry_is_spared_when_a_large_one_has_to_go_anyway(root):
    Cache(root).put("info", "small", b"{}", "model")
    fill(root, "engine/old", "engine/new")
    Cache(root, room_for(1)).trim()
    assert kept(root) == {"engine/new", "info/small"}


def test_what_another_process_uses_stays_until_that_is_killed(root):
    fill(root, "graph/used", "engine/idle")
    program = (
        "import deployrt; cache = deployrt.RuntimeOption().open_cache(); "
        "print(len(cache.get('graph', 'used')), flush=True); input()"
    )
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        assert int(user.stdout.readline()) == len(PAYLOAD)
        Cache(root, room_for(1)).trim()
        assert kept(root) == {"graph/used"}
        user.kill()
    Cache(root, 0).trim()
    assert not kept(root)


def test_a_model_larger_than_the_limit_loads_and_keeps_its_entries(root, tmp_path):
    fill(root, "engine/idle")
    option = deployrt.RuntimeOption()
    option.set_model_path(scaling_model(tmp_path / "m.onnx"), "", deployrt.ModelFormat.ONNX)
    option.cache_limit = 1
    runtime = deployrt.Runtime(option)
    assert {name.partition("/")[0] for name in kept(root)} >= {"graph", "info"}
    assert "engine/idle" not in kept(root)
    runtime.close()


def test_without_locks_what_was_used_today_stays(root, monkeypatch):
    monkeypatch.setattr(holds, "CAN_HOLD", False)  # As on Windows.
    fill(root, "graph/today", "graph/last_week")
    for lock in root.rglob("*.lock"):  # There, filelock removes them.
        lock.unlink()
    os.utime(root / "entries/graph/last_week.entry", (time.time() - 7 * 86400, time.time()))
    Cache(root, 0).trim()
    assert kept(root) == {"graph/today"}


def test_files_of_the_user_and_downloads_are_never_evicted(root, tmp_path):
    copies = [unpack_model(archive_of(tmp_path, name), root / "models") for name in "abcd"]
    untouched, added_to, edited, latest = copies
    theirs = [added_to / "labels.txt", edited / "weights", root / "mine.entry"]
    theirs += [root / "models/yolov8n.onnx", root / "models/.mine.partial"]
    for path in theirs:
        path.write_text("mine")
    Cache(root, 0).trim()
    assert not untouched.exists() and (latest / "weights").exists()
    assert [path.read_text() for path in theirs] == ["mine"] * len(theirs)


def test_unpacking_evicts_older_copies_and_an_evicted_one_comes_back(root, tmp_path):
    fill(root, "graph/g")
    archives = [archive_of(tmp_path, name) for name in "aba"]
    for archive in archives:
        copy = unpack_model(archive, root / "models", room_for(2))
        assert list(root.glob("models/unpacked/[!.]*")) == [copy]
        assert (copy / "weights").read_bytes().strip() == archive.stem.encode()
    assert kept(root) == {"graph/g"}


def test_an_unpacked_archive_stays_for_as_long_as_its_model(root, tmp_path):
    copy = unpack_model(archive_of(tmp_path, "a"), root / "models")
    store = ModelStore(SimpleNamespace(name=str(copy / "weights")))
    unpack_model(archive_of(tmp_path, "b"), root / "models", 0)
    assert copy.exists()
    del store
    Cache(root, 0).trim()
    assert not copy.exists()


def test_leftovers_of_dead_writers_go_and_those_of_live_ones_stay(root, capsys):
    def half_made(name):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with sole_writer(root / name):
            (folder := staging_path(root / name)).mkdir()
        (folder / "part").write_bytes(PAYLOAD)
        return folder

    dead = [half_made("models/unpacked/gone-0123456789abcdef"), half_made("models/name.tgz")]
    dead.append(root / "models/unpacked/.unpacking-k3j_9x0a")
    dead[-1].mkdir()
    os.utime(dead[-1], (0, 0))
    target = root / "models/busy.onnx"
    with sole_writer(target), staged_file(target) as live:
        assert main(["cache", "list"]) == 0 and "left 20.0kB" in capsys.readouterr().out
        fill(root, "graph/g")
        assert live.exists() and not any(path.exists() for path in dead)


def test_the_option_beats_the_environment_which_beats_the_saved_limit(root, monkeypatch, capsys):
    option = deployrt.RuntimeOption()
    assert option.open_cache().limit == DEFAULT_LIMIT
    fill(root, "engine/e", "graph/g")
    assert main(["cache", "limit", "15 kB"]) == 0 and "Evicted 1" in capsys.readouterr().out
    assert option.open_cache().limit == 15_000 and kept(root) == {"engine/e"}
    monkeypatch.setenv("DEPLOYRT_CACHE_LIMIT", "1MB")
    assert option.open_cache().limit == 10**6
    option.cache_limit = 0
    assert pickle.loads(pickle.dumps(option.open_cache())).limit == 0


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2, "limit": 1}', '{"version": 1}'])
def test_a_saved_limit_that_cannot_be_read_evicts_nothing(root, text, caplog):
    fill(root, "graph/g")
    (root / "deployrt-limit.json").write_text(text)
    assert Cache(root).limit == NO_LIMIT and "deployrt cache limit" in caplog.text


def test_sizes_as_people_type_them():
    sizes = {"0": 0, "4096": 4096, "500M": 5 * 10**8, " 1.1 gb\r": 11 * 10**8, "2GiB": 2 << 30}
    sizes |= {"512Mi": 512 << 20, "None": NO_LIMIT}
    assert {text: parse_size(text, "It") for text in sizes} == sizes


@pytest.mark.parametrize("text", ["-1", "1,5GB", "lots", "10%", "1e9", "nan", "9" * 5000])
def test_a_limit_that_is_no_size_is_refused_before_any_work(root, monkeypatch, text):
    monkeypatch.setenv("DEPLOYRT_CACHE_LIMIT", text)
    with pytest.raises(OptionError, match="DEPLOYRT_CACHE_LIMIT must be a size"):
        deployrt.RuntimeOption().open_cache()


def test_a_cache_pickled_before_it_had_a_limit_still_works(root):
    cache = Cache.__new__(Cache)
    cache.__setstate__({"root": root})
    assert cache.get_or_build("graph", "k", lambda: PAYLOAD, "caf\udce9") == PAYLOAD
    assert cache.get("graph", "k") == PAYLOAD and cache.limit == DEFAULT_LIMIT


def test_a_folder_that_denies_writing_is_tried_once(tmp_path, monkeypatch):
    archive, tries = archive_of(tmp_path, "a"), []

    def deny_staging(real):  # Permissions would not stop root.
        def call(path, *arguments, **keywords):
            if not str(path).endswith(".partial"):
                return real(path, *arguments, **keywords)
            tries.append(path)
            raise PermissionError(13, "Access is denied")

        return call

    for method in ("open", "mkdir"):
        monkeypatch.setattr(type(tmp_path), method, deny_staging(getattr(type(tmp_path), method)))
    assert write_problem(tmp_path) == "Access is denied" and len(tries) == 1
    with pytest.raises(deployrt.DownloadError, match="Access is denied"):
        unpack_model(archive, tmp_path / "models")
    assert len(tries) == 2


def test_the_longest_name_can_be_staged(tmp_path):
    with sole_writer(tmp_path / ("é" * 127)), staged_file(tmp_path / ("é" * 127)) as staged:
        staged.write_text("whole")
    assert (tmp_path / ("é" * 127)).read_text() == "whole"
