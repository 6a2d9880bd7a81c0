"""Running a bundle in another Python, and reading what it prints."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from onnx import helper
from support.tiny_models import save_model

SCRIPTS = Path(__file__).parent / "python36"
HEADER = "DetectionResult: [xmin, ymin, xmax, ymax, score, label_id]"


def run(*command, cwd, stderr=subprocess.PIPE, preexec_fn=None, **variables):
    """As on a board: in the C locale, with no deployrt to import."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**environment, "LC_ALL": "C", "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=stderr,
        preexec_fn=preexec_fn,
        text=True,
    )


def printed_rows(done):
    """Class, score and corners."""
    assert done.returncode == 0, done.stderr
    header, *lines, gap, saved = done.stdout.splitlines()
    assert (header, gap, saved) == (HEADER, "", "Saved visualized_result.jpg")
    return np.array([line.split(",") for line in lines], float).reshape(-1, 6)[
        :, [5, 4, 0, 1, 2, 3]
    ]


def edit_settings(bundle, change):
    settings = json.loads((bundle / "bundle.json").read_text())
    change(settings)
    (bundle / "bundle.json").write_text(json.dumps(settings))


def far_boxes_model(path):
    """A YOLOv8 head with coordinates from 3000 to 4000, where FP16 has only even numbers."""
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("Conv", ["images", "w1"], ["a"], "first", strides=[8, 8]),
        helper.make_node("Relu", ["a"], ["b"], "relu"),
        helper.make_node("Conv", ["b", "w2"], ["c"], "last"),
        helper.make_node("Sigmoid", ["c"], ["d"], "sigmoid"),
        helper.make_node("Add", ["d", "grid"], ["e"], "shift"),
        # Pooling fuses with nothing here, so the tensor before it really has its type.
        helper.make_node("MaxPool", ["e"], ["f"], "pool", kernel_shape=[3, 3], pads=[1] * 4),
        helper.make_node("Reshape", ["f", "flat"], ["output0"], "flatten"),
    ]
    grid = random.uniform(3000, 4000, (1, 8, 8, 8)).astype(np.float32)
    grid[:, 4:] = 0
    return save_model(
        path,
        nodes,
        {"images": [1, 3, 64, 64]},
        {"output0": [1, 8, 64]},
        w1=random.normal(0, 0.1, (16, 3, 8, 8)).astype(np.float32),
        w2=random.normal(0, 0.3, (8, 16, 1, 1)).astype(np.float32),
        grid=grid,
        flat=np.array([1, 8, 64]),
    )
