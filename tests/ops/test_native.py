import logging
import shutil

import pytest

from deployrt.ops import native

load = native.library.__wrapped__


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_the_kernels_are_built_where_there_is_a_compiler():
    assert native.library() is not None, "Build them as cmake/CMakeLists.txt says."


def test_a_missing_library_is_mentioned_at_info_level(monkeypatch, caplog):
    monkeypatch.setattr(native, "_find", lambda: None)
    with caplog.at_level(logging.INFO, "deployrt"):
        assert load() is None
    assert [(r.levelname, "NumPy" in r.message) for r in caplog.records] == [("INFO", True)]


def test_a_damaged_library_is_a_warning(monkeypatch, caplog, tmp_path):
    damaged = tmp_path / "kernels.so"
    damaged.write_text("not a library")
    monkeypatch.setattr(native, "_find", lambda: damaged)
    assert load() is None
    assert f"{damaged} cannot be used" in caplog.text


@pytest.mark.skipif(native.library() is None, reason="the C++ kernels are not built")
def test_a_library_of_another_version_is_not_called(monkeypatch, caplog):
    monkeypatch.setattr(native, "_INTERFACE_VERSION", -1)
    assert load() is None
    assert "another version" in caplog.text
