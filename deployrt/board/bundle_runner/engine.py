"""Running the network on TensorRT, from the saved engine or else a new one."""

import hashlib
import json
from pathlib import Path
from typing import Any, Dict, List

import numpy as np

from .build import REVISION, Recipe, build_plan
from .cache import Entry, MissError, sole_builder
from .cuda import Gpu
from .errors import BundleError, UnavailableError, log
from .library import load_tensorrt


class Engine:
    def __init__(self, recipe: Recipe, cache_dir: Path) -> None:
        self._library = load_tensorrt()
        if self._library.series < recipe.network.oldest_tensorrt:
            oldest = ".".join(map(str, recipe.network.oldest_tensorrt))
            raise UnavailableError(
                f"TensorRT is {self._library.version}, and this network needs {oldest}"
            )
        self._gpu = Gpu()
        self._precision = "FP16" if recipe.fp16 else "FP32"
        self.description = (
            f"TensorRT {self._library.version} on {self._gpu.name}, {self._precision}"
        )
        self._held: List[Any] = []  # The runtime, engine and context. Each must outlive the next.
        self._addresses: List[int] = []
        self._inputs: Dict[str, np.ndarray] = {}
        self._outputs: Dict[str, np.ndarray] = {}
        self._address_of: Dict[str, int] = {}
        try:
            with self._gpu, self._library.doing("make the engine"):
                self._load_or_build(recipe, cache_dir)
                self._bind()
        except BaseException:
            self.close()
            raise

    def run(self, feeds: Dict[str, np.ndarray]) -> Dict[str, np.ndarray]:
        """The next call overwrites the outputs."""
        with self._gpu:
            for name, model in self._inputs.items():
                array = np.ascontiguousarray(feeds[name], model.dtype)
                if array.shape != model.shape:
                    raise BundleError(
                        f"The engine takes {name} as {model.shape}, not {array.shape}"
                    )
                self._gpu.upload(self._address_of[name], array)
            self._gpu.wait()  # An upload may return before it has arrived.
            if not self._held[-1].execute_v2(self._addresses):
                raise self._library.failure("run the engine")
            for name, array in self._outputs.items():
                self._gpu.download(array, self._address_of[name])
        return self._outputs

    def close(self) -> None:
        with self._gpu:
            while self._held:
                self._held.pop()
            while self._addresses:
                self._gpu.free(self._addresses.pop())

    def _load_or_build(self, recipe: Recipe, folder: Path) -> None:
        machine = {"TensorRT version": self._library.version, "GPU": self._gpu.name}
        facts = {
            "network": hashlib.sha256(json.dumps(recipe.network).encode()).hexdigest()[:32],
            "precision": self._precision,
            "workspace": f"{recipe.workspace} MiB",
            "setting use_cudnn": str(recipe.use_cudnn),
            "builder revision": str(REVISION),
            **machine,
        }
        name = f"{recipe.network.sha256[:12]}-{self._precision.lower()}.engine"
        entry = Entry(folder / name, facts)
        if not self._why_not_loaded(entry):
            return
        size = recipe.file.stat().st_size // (2 if recipe.fp16 else 1)
        with sole_builder(folder, size):
            reason = self._why_not_loaded(entry)  # Another process may have built it meanwhile.
            if not reason:
                return
            log.warning(
                'Building the %s engine, because %s. This can take many minutes. A bare "Killed" '
                "means that memory ran out: close other programs, or lower --workspace.",
                self._precision,
                reason,
            )
            plan = build_plan(self._library, recipe, Entry(folder / "layers.timing", machine))
            entry.write(plan)  # First, since loading may run out of memory.
        self._load(plan)
        log.info("Built the engine, and saved it as %s", entry.path)

    def _why_not_loaded(self, entry: Entry) -> str:
        try:
            self._load(entry.read())
        except MissError as error:
            return str(error)
        except BundleError as error:
            return f"the saved one was refused ({error})"
        log.info("Loaded the saved engine %s", entry.path)
        return ""

    def _load(self, plan: bytes) -> None:
        runtime = self._library.trt.Runtime(self._library.logger)
        engine = runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise self._library.failure("load the engine")
        self._held = [runtime, engine]

    def _bind(self) -> None:
        trt, engine = self._library.trt, self._held[-1]
        # Not trt.nptype, which fails on NumPy 1.24 and later.
        types = {int(trt.float32): "float32", int(trt.float16): "float16", int(trt.int32): "int32"}
        for index in range(engine.num_bindings):
            name, shape = engine.get_binding_name(index), tuple(engine.get_binding_shape(index))
            array = np.empty(shape, types[int(engine.get_binding_dtype(index))])
            (self._inputs if engine.binding_is_input(index) else self._outputs)[name] = array
            self._addresses.append(self._gpu.allocate(array.nbytes))
            self._address_of[name] = self._addresses[-1]
        self._held.append(engine.create_execution_context())
        if self._held[-1] is None:
            raise self._library.failure("prepare the engine", "Close other programs.")
