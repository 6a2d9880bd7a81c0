"""What surrounds TensorRT, on the Nano's Python and NumPy, with stand-ins for it and libcuda."""

import fcntl
import json
import os
import resource
import shutil
import subprocess
import threading
import time

import cv2
import numpy as np
import pytest
from board.bundles import SCRIPTS, edit_settings, far_boxes_model, printed_rows, run
from support.parity import rows_of
from support.tiny_models import blotches, option_for

import deployrt
from deployrt.export.bundle import export_bundle

# Each layer's name, inputs and outputs. The parser's own layers have no node's name.
LAYERS = [
    ("first", ["images"], [["a"]]),
    ("(helper 1)", ["a"], [["a2"]]),
    ("relu", ["a2"], [["b"]]),
    ("last", ["b", None], [["c"]]),
    ("sigmoid", ["c"], [["d"]]),
    ("(constant)", [], [["grid"]]),
    ("shift", ["d", "grid"], [["e"]]),
    ("(helper 2)", ["e"], [["e2"]]),
    ("(shape)", ["e2"], [["sizes", "INT32"]]),
    ("pool", ["e2"], [["f"]]),
    ("flatten", ["f"], [["output0", "FLOAT", True]]),
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A folder with a bundle, a photo and the recording; and deployrt's rows for that photo."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("board")
    source = SCRIPTS / "stand_in" / "libcuda.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1"], check=True)
    image, file = blotches(), far_boxes_model(folder / "far.onnx")
    cv2.imwrite(str(folder / "photo.png"), image)
    with deployrt.YOLOv8(file, option_for("onnxruntime"), labels=list("abcd")) as model:
        export_bundle(model, folder / "bundle")
        feeds = {"images": model.spec.preprocessing.run(image)[None]}
        rows = rows_of(model.predict(image))
    (output,) = deployrt.Runtime(option_for("onnxruntime", file)).infer(feeds)
    np.savez(folder / "inputs.npz", **feeds)
    np.savez(folder / "outputs.npz", output0=output)
    (folder / "layers.json").write_text(json.dumps(LAYERS))
    return folder, rows


class Board:
    def __init__(self, python, folder, rows):
        self._python, self.folder, self._rows = python, folder, rows
        self.bundle, self.cache = folder / "bundle", folder / "bundle" / "cache"

    def start(self, *command, series="8.0", **variables):
        done = run(
            self._python,
            SCRIPTS / "old_names.py",
            series,
            *command,
            cwd=self.folder,
            PYTHONPATH=SCRIPTS / "stand_in",
            LD_LIBRARY_PATH=self.folder,
            RECORDING=self.folder,
            **variables,
        )
        log = done.stderr or ""
        assert "Traceback" not in log and "LEAKED" not in log, log
        return done

    def infer(self, *flags, **variables):
        usual = "--image", "photo.png", "--device", "gpu", "--use_trt", "True"
        return self.start(self.bundle / "infer.py", *usual, *flags, **variables)

    def succeeds(self, *flags, **variables):
        done = self.infer(*flags, **variables)
        np.testing.assert_allclose(printed_rows(done), self._rows, atol=1e-5)
        return done.stderr

    def fails(self, *flags, **variables):
        done = self.infer(*flags, **variables)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        assert not (self.folder / "visualized_result.jpg").exists()
        return done.stderr

    @property
    def builds(self):
        file = self.folder / "builds.jsonl"
        return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []


@pytest.fixture
def board(stock_python, original, tmp_path):
    folder, rows = original
    return Board(stock_python, shutil.copytree(folder, tmp_path / "board"), rows)


def test_builds_once_into_a_folder_that_was_not_there(board):
    flags = "--cache_dir", "new/deep/folder"
    assert "because none is saved" in board.succeeds(*flags)
    assert "Loaded the saved engine" in board.succeeds(*flags)
    assert board.builds == [
        {"flags": [], "sources": ["EDGE_MASK"], "workspace": 256 << 20, "timings": [], "pins": {}}
    ]
    assert cv2.imread(str(board.folder / "visualized_result.jpg")).shape == blotches().shape


@pytest.mark.parametrize(
    ("series", "flag"), [("8.0", "STRICT_TYPES"), ("8.2", "PREFER_PRECISION_CONSTRAINTS")]
)
def test_fp16_pins_the_tail_and_the_parsers_layers_in_it(board, series, flag):
    assert f"set_flag(BuilderFlag.{flag})" in board.succeeds("--fp16", series=series)
    (build,) = board.builds
    assert build["flags"] == ["FP16", flag]
    assert build["pins"] == {
        **{name: ["HALF"] * 2 for name in ("first", "relu", "last")},
        **{name: ["FLOAT"] * 2 for name in ("sigmoid", "shift", "(helper 2)", "pool", "flatten")},
    }


def test_fp16_is_refused_if_nothing_can_be_pinned(board):
    (board.folder / "layers.json").write_text(json.dumps(LAYERS[:4]))
    assert "none of the layers that must stay FP32" in board.fails("--fp16")


def test_a_stale_or_damaged_engine_is_rebuilt_with_the_reason(board):
    board.succeeds()
    (engine,) = board.cache.glob("*.engine")
    good = engine.read_bytes()
    for data, reason in (
        (good[:-1] + b"?", "damaged"),
        (b"", "damaged"),
        (good.replace(b'"version": 1', b'"version": 2'), "another version"),
        (good.replace(b"8.0.1.6", b"8.2.1.8"), "TensorRT version 8.2.1.8, not 8.0.1.6"),
        (good.replace(b"Stand-in", b"Xavier"), "GPU Xavier, not Stand-in"),
    ):
        engine.write_bytes(data)
        assert reason in board.succeeds()
        assert engine.read_bytes() == good
    assert "workspace 256 MiB, not 64 MiB" in board.succeeds("--workspace", "64", "--use_cudnn")
    assert board.builds[-1]["workspace"] == 64 << 20 and "CUDNN" in board.builds[-1]["sources"]


def test_timings_are_seeded_and_outlast_a_failed_build(board):
    (board.folder / "seed").write_bytes(b"timed-elsewhere")
    assert "any implementation" in board.fails("--timing_cache", "seed", FAULT="build")
    assert "photo.png is not a timing cache" in board.succeeds("--timing_cache", "photo.png")
    assert board.builds[0]["timings"] == ["timed-elsewhere"]
    assert board.builds[-1]["timings"] == ["timed-elsewhere", "timed-here"]


def test_a_layer_that_needs_cudnn_gets_it(board):
    assert "Trying with them" in board.succeeds(FAULT="needs cuDNN")
    assert ["CUDNN" in build["sources"] for build in board.builds] == [False, True]


def test_a_cache_that_cannot_be_written_stops_it_before_the_build(board):
    log = board.fails("--cache_dir", "photo.png/cache")
    assert "Not a directory" in log and "--cache_dir" in log and not board.builds


def test_a_failed_save_is_a_failure_and_leaves_no_part(board):
    log = board.fails(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
    assert "Cannot write" in log and "saved it" not in log and len(board.builds) == 1
    assert sorted(path.name for path in board.cache.iterdir()) == [".lock", "layers.timing"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"FAULT": "builder"}, "CUDA initialization failure"),
        ({"FAULT": "parse"}, "In node 3: no importer"),
        ({"FAULT": "load"}, "could not load the engine: Serialization assertion"),
        ({"FAULT": "context"}, "could not prepare the engine"),
        ({"FAULT": "run"}, "could not run the engine"),
        ({"FAULT": "cuMemAlloc_v2"}, "CUDA_ERROR_OUT_OF_MEMORY"),
        ({"FAULT": "cuMemcpyDtoH_v2"}, "code 700"),
        ({"FAULT": "cuInit"}, "CUDA finds no GPU (cuInit failed with CUDA_ERROR_NO_DEVICE"),
        ({"TENSORRT": "10.3.0"}, "install deployrt itself"),
    ],
)
def test_a_failure_names_its_cause(board, variables, message):
    assert message in board.fails(**variables)


def test_a_network_that_8_0_would_misread_is_not_given_to_it(board):
    edit_settings(board.bundle, lambda settings: settings["network"].update(oldest_tensorrt=[8, 2]))
    assert "this network needs 8.2" in board.fails() and not board.builds
    board.succeeds(TENSORRT="8.2.1.8")


def test_waits_for_another_build_and_clears_what_a_killed_one_left(board):
    board.cache.mkdir()
    left, log = board.cache / ".abc-fp32.engine.77.partial", board.folder / "log"
    left.touch()
    command = board.bundle / "infer.py", "--image", "photo.png"
    lock = os.open(board.cache / ".lock", os.O_RDONLY | os.O_CREAT)
    fcntl.flock(lock, fcntl.LOCK_EX)
    seen = []

    def release():
        deadline = time.monotonic() + 60
        while "Waiting for another" not in log.read_text() and time.monotonic() < deadline:
            time.sleep(0.02)
        seen.append((log.read_text(), board.builds, left.exists()))
        os.close(lock)

    with log.open("w") as file:
        threading.Thread(target=release).start()
        board.start(*command, stderr=file)
    assert "Waiting" in seen[0][0] and seen[0][1:] == ([], True)
    assert len(board.builds) == 1 and not left.exists()


def test_runs_in_another_thread_and_exits_cleanly_while_open(board):
    script = SCRIPTS / "raw_outputs.py"
    done = board.start(script, board.bundle, board.cache, "inputs.npz", "got.npz")
    assert done.returncode == 0 and "Exception ignored" not in done.stderr
    with np.load(board.folder / "got.npz") as got, np.load(board.folder / "outputs.npz") as wanted:
        np.testing.assert_array_equal(got["output0"], wanted["output0"])
