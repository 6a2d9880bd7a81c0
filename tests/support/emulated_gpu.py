"""A driver that runs the real kernel source on the CPU.

It checks the kernels' logic and our use of streams where there is no GPU. It says nothing about
CUDA or TensorRT: the same tests run on the real drivers under the gpu marker.
"""

import ctypes
import functools
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

from deployrt.cuda.devices import open_driver
from deployrt.cuda.driver import DeviceMemory, Driver, GpuInfo, Graph, PinnedMemory, Stream
from deployrt.errors import BackendError

REAL_DRIVERS = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda-bindings", "pycuda")]
_one_kernel_at_a_time = threading.Lock()


def driver_or_skip(name):
    if name == "emulated":
        if not shutil.which("g++") or sys.platform != "linux":
            pytest.skip("emulating CUDA needs g++ on Linux")
        return _emulated()
    try:
        return open_driver(0, name)
    except BackendError as error:
        pytest.skip(f"needs a GPU and {name}: {error.reason}")


@functools.cache
def _emulated():
    return EmulatedDriver()


def view(pointer, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(pointer), dtype).reshape(shape)


class EmulatedDriver(Driver):
    name = "emulated"
    gpu = GpuInfo(0, "Emulated GPU", (0, 0), 1 << 32, "0.0")

    def __init__(self):
        self.allocations = {}
        self.streams = 0
        self._thread = threading.local()

    def __enter__(self):
        self._thread.depth = getattr(self._thread, "depth", 0) + 1

    def __exit__(self, *exception):
        self._thread.depth -= 1

    def require_context(self):
        assert getattr(self._thread, "depth", 0), "the context is not current in this thread"

    def allocate(self, size):
        self.require_context()
        # Garbage inside shows reads of unwritten memory, and a fence after it shows overruns.
        memory = np.full(size + 64, 0xA5, np.uint8)
        pointer = memory.ctypes.data
        self.allocations[pointer] = memory

        def close():
            self.require_context()
            assert (self.allocations.pop(pointer)[size:] == 0xA5).all(), "a write went past the end"

        return DeviceMemory(pointer, close)

    def allocate_pinned(self, size):
        memory = self.allocate(size)
        return PinnedMemory(self.allocations[memory.pointer][:size], *memory)

    def create_stream(self):
        return EmulatedStream(self)

    def free_memory(self):
        return self.gpu.memory - sum(map(len, self.allocations.values()))

    def compile(self, source):
        half, rest = source.split("\n", 1)
        text = f'{half}\n#include "{Path(__file__).with_name("cuda_on_cpu.h")}"\n{rest}'
        flags = ["-O2", "-shared", "-fPIC", "-ffp-contract=off", "-U_FORTIFY_SOURCE", "-w"]
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "kernels.so")
            command = ["g++", *flags, "-fno-gnu-unique", "-xc++", "-", "-o", library]
            subprocess.run(command, input=text.encode(), check=True)
            return library.read_bytes()

    def load_kernels(self, binary, names):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernels.so").write_bytes(binary)
            library = ctypes.CDLL(str(Path(folder, "kernels.so")))
        return {name: (library, getattr(library, name)) for name in names}

    def wait_for_producer(self, pointer, stream):
        pass


class EmulatedStream(Stream):
    """Does nothing until it is synchronized, which is the latest that CUDA allows."""

    by_handle = {}  # noqa: RUF012

    def __init__(self, driver):
        self._driver, self._queue = driver, []
        self.handle = id(self)
        self.by_handle[self.handle] = self
        driver.streams += 1

    def queue(self, function, *arguments):
        self._driver.require_context()
        self._queue.append(functools.partial(function, *arguments))

    def upload(self, destination, source):
        self.queue(np.copyto, view(destination, source.shape, source.dtype), source)

    def download(self, destination, source):
        self.queue(np.copyto, destination, view(source, destination.shape, destination.dtype))

    def copy(self, destination, source, size):
        self.queue(ctypes.memmove, destination, source, size)

    def launch(self, kernel, grid, block, pointers):
        def run():
            sizes = (ctypes.c_uint * 6)(*grid, *block)
            with _one_kernel_at_a_time:
                kernel[0].launch(kernel[1], sizes, (ctypes.c_void_p * 5)(*pointers))

        self.queue(run)

    def capture(self, enqueue):
        before, self._queue = self._queue, []
        enqueue()
        recorded, self._queue = self._queue, before
        return Graph(lambda: self._queue.extend(recorded), recorded.clear)

    def is_idle(self):
        return not self._queue

    def synchronize(self):
        self._driver.require_context()
        while self._queue:
            self._queue.pop(0)()

    def close(self):
        assert not self._queue, "a stream was closed with work in it"
        del self.by_handle[self.handle]
        self._driver.streams -= 1
