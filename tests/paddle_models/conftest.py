import importlib.util
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from filelock import FileLock


class Exported(NamedTuple):
    folder: Path
    feeds: dict
    results: list  # Paddle's own.


@pytest.fixture(scope="session")
def exported(session_cache):
    """Gives a case of ``support.paddle_cases`` as real Paddle saved and ran it."""
    if importlib.util.find_spec("paddle") is None:
        pytest.skip("paddle is not installed")
    root = session_cache.with_name("paddle-cases")
    with FileLock(f"{root}.lock"):
        if not (root / "done").exists():
            command = [sys.executable, "-m", "support.paddle_export", root]
            run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True)
            assert run.returncode == 0, run.stderr.decode()[-3000:]
            (root / "done").touch()

    def get(name, file_format="pdmodel"):
        folder = root / f"{name}.{file_format}"
        assert (folder / f"model.{file_format}").exists()
        with np.load(folder / "feeds.npz") as feeds, np.load(folder / "results.npz") as results:
            return Exported(folder, dict(feeds), list(results.values()))

    return get
