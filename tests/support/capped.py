"""Running Python code in a process that has little memory and time to spare."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

CAP = """
import resource
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + {megabytes} * 2**20,) * 2)
spent = round(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
resource.setrlimit(resource.RLIMIT_CPU, (spent + {cpu_seconds},) * 2)
"""


def run_capped(setup, code, megabytes, cpu_seconds):
    """What ``code`` prints. The caps are on top of what ``setup`` used."""
    if sys.platform != "linux":
        pytest.skip("the caps need Linux")
    cap = CAP.format(megabytes=megabytes, cpu_seconds=cpu_seconds)
    program = "\n".join([textwrap.dedent(setup), cap, textwrap.dedent(code)])
    checkout = Path(__file__).resolve().parents[2]
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, cwd=checkout
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
