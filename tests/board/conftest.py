import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def python36():
    """Python 3.6 with NumPy 1.16 and ONNX Runtime 1.10."""
    launcher = Path(os.environ.get("DEPLOYRT_PYTHON36", ""), "bin", "python")
    if not launcher.with_name("python-stock").exists():
        pytest.skip("needs Python 3.6: set DEPLOYRT_PYTHON36 to a folder that .ci/python36 made")
    return launcher.absolute()


@pytest.fixture(scope="session")
def stock_python(python36):
    """Python 3.6 with NumPy 1.13, as JetPack 4.6 has it."""
    return python36.with_name("python-stock")
