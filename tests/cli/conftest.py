import json
import subprocess
import sys
from typing import NamedTuple

import pytest
from support.file_server import mirror

from deployrt.cli import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(autouse=True)
def server():
    """Automatic, so that no name here is fetched from its real host."""
    with mirror() as running:
        yield running


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def python():
    def run(*words):
        done = subprocess.run([sys.executable, *map(str, words)], capture_output=True)
        return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run


@pytest.fixture
def shell(python):
    """Run a command as a user does."""
    return lambda *words: python("-m", "deployrt", *words)


@pytest.fixture
def cli(capfd):
    """Run a command in this process, which is quicker."""

    def run(*words):
        capfd.readouterr()
        return Ran(main(list(map(str, words))), *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def picodet(shared):
    return shared / "models" / "picodet_s_trained"
