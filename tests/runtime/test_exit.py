"""A program ends while daemon threads are inside deployrt."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import helper
from support.backends import options_or_skip
from support.tiny_models import save_model

PROGRAM = """
import atexit, itertools, sys, threading
atexit.register(lambda: (served.clear(), served.wait(20), print(served.is_set())))
import numpy as np, deployrt
from deployrt.hub import sample_photo

served, detector, slow = threading.Event(), *sys.argv[1:3]

def on(backend):
    option = deployrt.RuntimeOption()
    getattr(option, f"use_{backend}_backend")()
    option.set_model_path(slow)
    return option

def infer(backend):
    runtime, image = deployrt.Runtime(on(backend)), np.ones((1, 32, 64, 64), np.float32)
    while True:
        yield runtime.infer({"x": image})

def load(backend):
    while True:
        yield deployrt.Runtime(on(backend))

def stream(backend):
    return deployrt.YOLOv8(detector, on(backend)).stream(itertools.repeat(sample_photo()))

def loop(work, started):
    for _ in work:
        started.set(), served.set()

for work in [job(backend) for backend in sys.argv[3:] for job in (infer, load, stream)]:
    threading.Thread(target=loop, args=(work, started := threading.Event()), daemon=True).start()
    started.wait()
sys.exit(7)
"""

HUNG = """
import sys, threading, time
import numpy as np, deployrt
from deployrt.runtime import shutdown

option, entered = deployrt.RuntimeOption(), threading.Event()
option.set_model_path(sys.argv[1])
runtime, shutdown.RUN_SECONDS = deployrt.Runtime(option), 0.1
runtime._network.session.infer = lambda feeds: (entered.set(), time.sleep(600))
feeds = {"x": np.ones((1, 32, 64, 64), np.float32)}
threading.Thread(target=runtime.infer, args=[feeds], daemon=True).start()
entered.wait()
"""


@pytest.fixture(scope="module")
def slow_model(tmp_path_factory):
    """Its threads spend nearly all their time in the backend."""
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"], pads=[2] * 4)]
    shape, weight = [1, 32, 64, 64], np.ones((32, 32, 5, 5), np.float32)
    path = tmp_path_factory.mktemp("slow") / "slow.onnx"
    return save_model(path, nodes, {"x": shape}, {"y": shape}, w=weight)


def python(*arguments):
    command = [sys.executable, "-c", *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    return run.returncode, run.stdout.strip(), run.stderr


def test_threads_that_load_infer_and_stream_let_the_program_end(detector_file, slow_model):
    """They also still work for the last of the program's own exit handlers."""
    options_or_skip("onnxruntime")
    assert python(PROGRAM, detector_file, slow_model, "openvino", "ort") == (7, "True", "")


def test_a_hung_call_does_not_keep_the_program_alive(slow_model):
    assert python(HUNG, slow_model) == (0, "", "")
