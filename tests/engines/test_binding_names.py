"""Every TensorRT name in our source, against the real bindings of 10.x and 11.x.

The bindings load with empty libraries in place of TensorRT's. Nothing of TensorRT runs.
"""

import ast
import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import deployrt

# What the variables of these names hold, in the files that call TensorRT.
EVERYWHERE = {
    "trt": "",
    "module": "",
    "builder": "Builder",
    "config": "IBuilderConfig",
    "network": "INetworkDefinition",
    "parser": "OnnxParser",
    "layer": "ILayer",
    "execution": "IExecutionContext",
    "runtime": "Runtime",
    "timings": "ITimingCache",
    "kinds": "NetworkDefinitionCreationFlag",
    "severity": "ILogger.Severity",
}
FILES = {
    "cuda/tensorrt.py": {"engine": "ICudaEngine"},
    "backends/tensorrt/engine.py": {"engine": "ICudaEngine"},
    "backends/tensorrt/build.py": {
        "profile": "IOptimizationProfile",
        "plan": "IHostMemory",
        "output": "ITensor",
        "o": "ITensor",
    },
    "backends/tensorrt/session.py": {},
    "backends/tensorrt/timing.py": {},
    "backends/tensorrt/progress.py": {},
}
ONLY_WITH_THE_FP16_FLAG = {
    "BuilderFlag.FP16",
    "BuilderFlag.INT8",
    "BuilderFlag.OBEY_PRECISION_CONSTRAINTS",
    "BuilderFlag.PREFER_PRECISION_CONSTRAINTS",
    "NetworkDefinitionCreationFlag.EXPLICIT_BATCH",
    "ILayer.precision",
    "ILayer.set_output_type",
}
# Each is called only where the library has it.
ONLY_IN_OLDER_ONES = {
    "ICudaEngine.create_execution_context_without_device_memory",
    "ICudaEngine.device_memory_size",
    "IExecutionContext.device_memory",
}
ONLY_IN_RTX = {"IExecutionContext.is_stream_capturable"}
RTX_FILES = {
    "backends/tensorrt/rtx.py": {
        "engine": "ICudaEngine",
        "runtime_config": "IRuntimeConfig",
        "kernels": "IRuntimeCache",
    }
}
ENTRY_POINTS = """
    createInferBuilder_INTERNAL createInferRefitter_INTERNAL createInferRuntime_INTERNAL
    createNvOnnxParserRefitter_INTERNAL createNvOnnxParser_INTERNAL getBuilderPluginRegistry
    getNvOnnxParserVersion getPluginRegistry initLibNvInferPlugins"""
INSPECT = """
import functools, json, sys, tensorrt_bindings as trt
from deployrt.cuda.tensorrt import TensorRT
def exists(path):
    found = functools.reduce(lambda o, name: getattr(o, name, None), path.split("."), trt)
    return found is not None
library = TensorRT(trt)
missing = [path for path in json.load(sys.stdin) if not exists(path)]
print(json.dumps([missing, library.has_fp16_flag, library.is_series_8, library.version]))
"""


def names_we_use(files=FILES):
    def path_of(node, known):
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        if isinstance(node, ast.Name) or name in ("trt", "execution"):
            return known.get(name)
        owner = path_of(node.value, known) if isinstance(node, ast.Attribute) else None
        return None if owner is None else f"{owner}.{name}".lstrip(".")

    used = set()
    for file, known in files.items():
        tree = ast.parse((Path(deployrt.__file__).parent / file).read_text())
        used |= {path_of(node, EVERYWHERE | known) for node in ast.walk(tree)}
    return sorted(used - {None, ""})


@pytest.mark.parametrize("series", ["10", "11"])
def test_every_name_exists(series, tmp_path):
    bindings = Path(os.environ.get("DEPLOYRT_TENSORRT_BINDINGS", tmp_path), series)
    if not bindings.is_dir() or not shutil.which("gcc"):
        pytest.skip("needs gcc, and TensorRT's bindings as .ci/test fetches them")
    source = "".join(f"long {name}(void) {{ return 0; }}" for name in ENTRY_POINTS.split())
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        command = [
            "gcc",
            "-shared",
            "-fPIC",
            "-xc",
            "-",
            "-o",
            tmp_path / f"lib{library}.so.{series}",
        ]
        subprocess.run(command, input=source, text=True, check=True)
    used = names_we_use()
    assert {"IExecutionContext.execute_async_v3", "Builder.build_serialized_network"} < set(used)
    done = subprocess.run(
        [sys.executable, "-c", INSPECT],
        input=json.dumps(used),
        env={**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": str(bindings)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    missing, has_fp16_flag, is_series_8, version = json.loads(done.stdout)
    assert version.startswith(series) and not is_series_8
    assert has_fp16_flag == (series == "10")
    missing = set(missing) - ONLY_IN_OLDER_ONES - ONLY_IN_RTX
    assert set(missing) <= (set() if has_fp16_flag else ONLY_WITH_THE_FP16_FLAG)


def test_every_name_for_rtx_exists():
    trt = pytest.importorskip("tensorrt_rtx")
    used = {*names_we_use(RTX_FILES), *ONLY_IN_RTX}
    assert "IRuntimeCache.serialize" in used
    for path in used:
        functools.reduce(getattr, path.split("."), trt)
