"""Keeping and merging timing caches, with a builder configuration that stands for TensorRT's."""

import types

import pytest

from deployrt.backends.tensorrt.timing import load_timings, save_timings
from deployrt.cache import Cache
from deployrt.errors import OptionError


class Timings(set):
    def combine(self, more, ignore_mismatch):
        self.update(more)
        return False  # As TensorRT 8.5 answers for another card's.

    def serialize(self):
        return b" ".join(sorted(self))


class Config:
    def create_timing_cache(self, data):
        return None if data == b"rubbish" else Timings(data.split())

    def set_timing_cache(self, timings, ignore_mismatch):
        self.timings = timings


def recipe(tmp_path, supplied="", gpu="H100"):
    space = types.SimpleNamespace
    return space(
        store=space(cache=Cache(tmp_path / "cache")),
        library=space(version="10.99"),
        option=space(timing_cache_file=supplied),
        gpu=gpu,
    )


def given_to_the_builder(recipe):
    config = Config()
    assert load_timings(recipe, config) is config.timings
    return config.timings


def test_overlapping_builds_both_keep_their_timings(tmp_path):
    first, second = (given_to_the_builder(recipe(tmp_path)) for _ in range(2))
    first.add(b"conv")
    second.add(b"pool")
    for timings in (first, second):
        save_timings(recipe(tmp_path), Config(), timings)
    assert given_to_the_builder(recipe(tmp_path)) == {b"conv", b"pool"}
    assert not given_to_the_builder(recipe(tmp_path, gpu="T4"))


def test_a_users_timings_are_used_and_left_unchanged(tmp_path, caplog):
    (file := tmp_path / "theirs").write_bytes(b"conv")
    timings = given_to_the_builder(recipe(tmp_path, file))
    assert timings == {b"conv"} and not caplog.records
    save_timings(recipe(tmp_path, file), Config(), Timings({b"pool"}))
    assert file.read_bytes() == b"conv"


def test_a_bad_or_missing_file_is_named(tmp_path, caplog):
    (file := tmp_path / "theirs").write_bytes(b"rubbish")
    assert not given_to_the_builder(recipe(tmp_path, file))
    assert "theirs is not a timing cache" in caplog.text
    with pytest.raises(OptionError, match="absent"):
        given_to_the_builder(recipe(tmp_path, tmp_path / "absent"))
