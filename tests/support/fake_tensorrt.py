"""Stands for TensorRT's builder and runtime on the emulated GPU, to test what surrounds them.

A "plan" is the profile and the ONNX graph, which ONNX Runtime runs on the CPU.
"""

import enum
import json
import math
import types

import numpy as np
from support.emulated_gpu import EmulatedStream, driver_or_skip, view

from deployrt.backends import tensorrt as backend
from deployrt.cuda import devices
from deployrt.cuda import tensorrt as library
from deployrt.extras import require

DataType = enum.Enum("DataType", "FLOAT HALF INT32 INT64")
_TYPES = {"float": "FLOAT", "float16": "HALF", "int32": "INT32", "int64": "INT64"}
_NUMPY = {"FLOAT": "float32", "HALF": "float16", "INT32": "int32", "INT64": "int64"}


class Logger:
    Severity = enum.Enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")


SCRATCH_PER_VALUE = 64  # Bytes, for each value of the inputs.


class Engine:
    def __init__(self, profile, graph):
        self.profile = profile
        ort = require("onnxruntime", None)
        self.session = ort.InferenceSession(graph, providers=["CPUExecutionProvider"])
        self.inputs = [one.name for one in self.session.get_inputs()]
        tensors = (*self.session.get_inputs(), *self.session.get_outputs())
        self.tensors = {one.name: one for one in tensors}
        self.num_io_tensors = len(tensors)

    def get_tensor_name(self, index):
        return list(self.tensors)[index]

    def get_tensor_format(self, name):
        return "linear"

    def get_tensor_location(self, name):
        return "device"

    def get_tensor_mode(self, name):
        return "input" if name in self.inputs else "output"

    def get_tensor_dtype(self, name):
        return DataType[_TYPES[self.tensors[name].type[len("tensor(") : -1]]]

    def get_tensor_shape(self, name):
        return [size if isinstance(size, int) else -1 for size in self.tensors[name].shape]

    def get_tensor_profile_shape(self, name, index):
        return self.profile[name]

    @property
    def device_memory_size_v2(self):
        return SCRATCH_PER_VALUE * sum(math.prod(shapes[2]) for shapes in self.profile.values())

    def create_execution_context(self, strategy):
        assert strategy == "user managed"
        return Context(self)


class Context:
    def __init__(self, engine):
        self.engine, self.addresses = engine, {}
        self.shapes = {name: engine.get_tensor_shape(name) for name in engine.inputs}

    def set_input_shape(self, name, shape):
        self.shapes[name] = shape
        return True

    def get_tensor_shape(self, name):
        shape = self.shapes.get(name) or self.engine.get_tensor_shape(name)
        if -1 not in shape:
            return shape
        feeds = {one: np.ones(self.shapes[one], self._dtype(one)) for one in self.engine.inputs}
        return self.engine.session.run([name], feeds)[0].shape

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def update_device_memory_size_for_shapes(self):
        return SCRATCH_PER_VALUE * sum(map(math.prod, self.shapes.values()))

    def set_device_memory(self, address, size):
        self.scratch = address, size

    def execute_async_v3(self, stream):
        assert self.scratch[1] >= self.update_device_memory_size_for_shapes()
        EmulatedStream.by_handle[stream].queue(self._run)
        return True

    def _dtype(self, name):
        return _NUMPY[self.engine.get_tensor_dtype(name).name]

    def _run(self):
        engine = self.engine
        view(self.scratch[0], self.scratch[1:], np.uint8)[-1] = 0
        feeds = {n: view(self.addresses[n], self.shapes[n], self._dtype(n)) for n in engine.inputs}
        names = list(engine.tensors)[len(engine.inputs) :]
        for name, output in zip(names, engine.session.run(names, feeds), strict=True):
            view(self.addresses[name], output.shape, output.dtype)[...] = output


def make_module(version):
    class Runtime:
        def __init__(self, log):
            self.log = log

        def deserialize_cuda_engine(self, plan):
            header, graph = plan[4:].split(b"\n", 1)
            built_by, profile = json.loads(header)
            if built_by == version:
                return Engine(profile, graph)
            self.log.log(Logger.Severity.ERROR, "Version tag does not match")

    module = types.ModuleType("tensorrt")
    vars(module).update(
        __version__=version,
        Runtime=Runtime,
        ILogger=Logger,
        DataType=DataType,
        IExecutionContext=Context,
        ExecutionContextAllocationStrategy=types.SimpleNamespace(USER_MANAGED="user managed"),
        BuilderFlag=types.SimpleNamespace(FP16=0),
        TensorFormat=types.SimpleNamespace(LINEAR="linear"),
        TensorLocation=types.SimpleNamespace(DEVICE="device"),
        TensorIOMode=types.SimpleNamespace(INPUT="input"),
    )
    return module


def install(monkeypatch, version="10.99"):
    """Make the TensorRT backend use the fake."""
    driver, fake = driver_or_skip("emulated"), library.TensorRT(make_module(version))

    def build_plan(recipe, gpu, why):
        profile = {name: (r.min, r.opt, r.max) for name, r in recipe.profile.items()}
        return b"ftrt%s\n%s" % (
            json.dumps([version, profile]).encode(),
            recipe.store.onnx(recipe.target),
        )

    for module in (backend, library):
        monkeypatch.setattr(module, "load_tensorrt", lambda: fake)
    for module in (backend, devices):
        monkeypatch.setattr(module, "open_driver", lambda *arguments: driver)
    monkeypatch.setattr(backend, "build_plan", build_plan)
    monkeypatch.setattr(backend, "build_aside", lambda build, name, wanted: build())
