import os
import signal
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tiny_models import scaling_model

import deployrt
from deployrt.cache import Cache, record
from deployrt.errors import ModelError
from deployrt.formats.open import open_source
from deployrt.formats.store import ModelStore
from deployrt.graph.target import Target

START = """
import os, signal, sys, time
from pathlib import Path
from deployrt.cache import Cache
root = Path(sys.argv[1])
get = lambda build: Cache(root / "cache").get_or_build("engine", "k", build, "model")
"""


def start(program, tmp_path):
    command = [sys.executable, "-c", START + program, tmp_path]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_eight_processes_starting_together_build_once(tmp_path):
    program = """
def build():
    while len(list(root.glob("started*"))) < 8:
        time.sleep(0.05)
    time.sleep(0.3)
    (root / f"built{os.getpid()}").touch()
    return b"%d" % os.getpid()
(root / f"started{os.getpid()}").touch()
print(get(build))
"""
    answers = {process.communicate()[0] for process in [start(program, tmp_path) for _ in range(8)]}
    (built,) = tmp_path.glob("built*")
    assert answers == {f"b'{built.name.removeprefix('built')}'\n"}


@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_signal_in_mid_write_leaves_the_cache_sound(tmp_path, name):
    cache = Cache(tmp_path / "cache")
    cache.put("engine", "other", b"precious", "model")
    program = f"""
os.fsync = lambda descriptor: signal.raise_signal(signal.{name})
get(lambda: bytes(99999))
"""
    process = start(program, tmp_path)
    process.communicate()
    assert process.returncode == -getattr(signal, name)
    assert cache.get("engine", "k") is None and cache.get("engine", "other") == b"precious"
    assert cache.get_or_build("engine", "k", lambda: b"whole", "model") == b"whole"
    assert cache.get("engine", "k") == b"whole" and not list(tmp_path.rglob("*.partial"))


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.integers(0, 130), st.integers(0, 130), st.binary(max_size=12))
def test_no_damage_is_misread(tmp_path_factory, start, length, patch):
    cache = Cache(tmp_path_factory.getbasetemp() / "fuzzed")
    cache.put("engine", "k", b"the payload", "model", {"GPU": "a"})
    (entry,) = cache.entries()
    whole = entry.path.read_bytes()
    for damaged in (
        whole[:start] + patch + whole[start + length :],
        whole[:start] + patch + whole[start + len(patch) :],
    ):
        entry.path.write_bytes(damaged)
        expected = b"the payload" if damaged == whole else None
        assert cache.get("engine", "k", {"GPU": "a"}) == expected
        assert len(cache.entries()) == 1


def test_foreign_entries_are_misses(tmp_path, monkeypatch, caplog):
    cache = Cache(tmp_path)
    cache.put("engine", "a", b"a's", "model", {"GPU": "one"})
    assert cache.get("engine", "a", {"GPU": "another"}) is None
    (entry,) = cache.entries()
    entry.path.rename(entry.path.with_stem("b"))
    assert cache.get("engine", "b", {"GPU": "one"}) is None
    with monkeypatch.context() as future:
        future.setattr(record, "FORMAT_VERSION", 2)
        cache.put("engine", "c", b"newer", "model")
    assert cache.get("engine", "c") is None and "format version 2" in caplog.text


def test_format_version_1_still_opens(tmp_path):
    (tmp_path / "entries/engine").mkdir(parents=True)
    prefix = bytes.fromhex("4445504c4f59525401000000390000000400000000000000")
    checksum = bytes.fromhex("740feb8858796c44f9e057b63e50c188")
    rest = b'{"kind": "engine", "key": "k", "label": "m", "facts": {}}plan'
    (tmp_path / "entries/engine/k.entry").write_bytes(prefix + checksum + rest)
    assert Cache(tmp_path).get("engine", "k") == b"plan"


def test_clear_removes_entries_and_nothing_else(tmp_path):
    cache = Cache(tmp_path)
    cache.put("engine", "k", b"plan", "model")
    theirs = [tmp_path / "notes.entry", tmp_path / "entries/engine/notes.txt"]
    for path in theirs:
        path.write_text("mine")
    assert cache.clear() == 1 and not cache.entries() and all(map(os.path.exists, theirs))


def test_a_read_only_cache_is_still_read(tmp_path, monkeypatch, caplog):
    cache = Cache(tmp_path)
    cache.put("engine", "k", b"plan", "model")

    def refuse(*arguments, **keywords):  # Permissions would not stop root.
        raise PermissionError(30, "Read-only file system")

    for writer in ("pathlib.Path.mkdir", "deployrt.cache.record.write_atomically"):
        monkeypatch.setattr(writer, refuse)
    assert cache.get_or_build("engine", "k", lambda: b"new", "model") == b"plan"
    assert not caplog.records
    assert cache.get_or_build("engine", "other", lambda: b"new", "model") == b"new"
    assert len(caplog.records) == 1 and "Read-only file system" in caplog.text


def test_a_model_replaced_while_it_loads_is_not_cached_under_its_old_key(tmp_path):
    option = deployrt.RuntimeOption()
    option.cache_dir = tmp_path / "cache"
    store = ModelStore(open_source(scaling_model(tmp_path / "m.onnx")), option)
    assert store.info.inputs
    scaling_model(tmp_path / "m.onnx", factor=7)
    with pytest.raises(ModelError, match="changed"):
        store.onnx(Target())
    assert not store.cache.entries("graph")
