import gc
import os
import signal
from pathlib import Path

import pytest

from deployrt import log
from deployrt.cache.limit import NO_LIMIT, save_limit

# Two workers share two cores, so a library's idle threads must sleep, not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("KMP_BLOCKTIME", "0")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # The least: 2^4 cycles.
os.environ.setdefault("ORT_INTRA_OP_NUM_THREADS", "1")  # A second would double the CPU time.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Also where a test imports it by itself.

# These go first, so that neither worker is left with one of them at the end.
SLOW_FILES = (
    "tests/zoo/",
    "tests/paddle_models/",
    "tests/engines/test_rtx_builds.py",
    "tests/export/test_families.py",
    "tests/docs/test_commands.py",
    "tests/cli/",
    "tests/detr/",
    "tests/gpu_kernels/",
    "tests/ocr/",
    "tests/yolo/",
)


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would put the files with most tests first.
    gc.set_threshold(10_000)  # A graph is many small objects, and 700 would walk them too often.


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(SLOW_FILES))


@pytest.fixture(scope="module", autouse=True)
def cheap_collections():
    """Every conversion collects garbage, and need not walk all that pytest and imports hold."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keep tests out of the user's cache, and let them share conversions."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "deployrt-cache"
    root = Path(os.environ.get("DEPLOYRT_TEST_CACHE", root))  # To keep slow engine builds.
    save_limit(root, NO_LIMIT)  # Or each write would add up thousands of entries.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEPLOYRT_CACHE_DIR", str(root))
        yield root


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Nothing that a test writes has to outlast a power cut."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # It still fails on a closed file.
        yield


@pytest.fixture(scope="session", autouse=True)
def children_hear_ctrl_c():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def fresh_warnings():
    log._already_said.clear()


@pytest.fixture(scope="session")
def shared():
    """The folder of real models and images that lies beside the checkout."""
    default = Path(__file__).resolve().parents[2] / "shared"
    folder = Path(os.environ.get("DEPLOYRT_TEST_DATA", default))
    if not (folder / "models").is_dir():
        pytest.skip(f"the test data is not at {folder}")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_skips_in_ci((yield), allowed=item.get_closest_marker("gpu"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skips_in_ci((yield), allowed=False)


def _fail_skips_in_ci(report, allowed):
    if report.skipped and not allowed and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI only GPU tests may skip. {report.longrepr[2]}"
    return report
