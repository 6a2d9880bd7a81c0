"""A file may declare the output of the one size that it was traced at."""

import numpy as np
import pytest
from support.backends import options_or_skip
from support.graphs import noise, parse

import deployrt
from deployrt.backends.ort.provider import CudaProvider
from deployrt.extras import require


def test_the_graph_for_cuda_takes_a_bound_output_of_its_real_size(tmp_path):
    proto = parse("(float[?,3,?] x) => (float[?,3,25] y) {y = Relu(x)}")
    (file := tmp_path / "traced.onnx").write_bytes(proto.SerializeToString())
    with deployrt.Runtime(options_or_skip("onnxruntime")(file)) as runtime:
        ort, x = require("onnxruntime", None), noise(1, 3, 80)
        graph = CudaProvider(ort, runtime._network.request).graph()

    def bound_run(graph):  # The CPU's provider checks the sizes in the same way.
        session = ort.InferenceSession(graph, providers=["CPUExecutionProvider"])
        io, y = session.io_binding(), np.empty_like(x)
        io.bind_cpu_input("x", x)
        io.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
        session.run_with_iobinding(io)
        return y

    with pytest.raises(RuntimeError, match="invalid dimensions for output"):
        bound_run(file.read_bytes())
    np.testing.assert_array_equal(bound_run(graph), np.maximum(x, 0))
