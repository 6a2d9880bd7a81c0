import importlib.util

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from deployrt.extras import require
from deployrt.formats.paddle.image_size import pin_image_size
from deployrt.graph.adapt import adapt
from deployrt.graph.serialize import to_bytes
from deployrt.graph.target import Target

DIVISION = """
<ir_version: 8, opset_import: ["" : 13]>
size (float[n, 2] im_shape, float[n, 2] scale_factor) => (int32[n, 2] size) {
    quotient = Div(im_shape, scale_factor)
    size = Cast<to = 6>(quotient)
}
"""


def on_openvino(model, feeds):
    core = require("openvino", None).Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    return core.compile_model(core.read_model(model), "CPU", settings)(feeds)[0]


def on_onnxruntime(model, feeds):
    if importlib.util.find_spec("onnxruntime") is None:
        pytest.skip("onnxruntime is not installed")
    runtime = require("onnxruntime", "onnxruntime")
    return runtime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, feeds)[0]


@pytest.mark.parametrize("run", [on_openvino, on_onnxruntime])
def test_every_image_size_is_truncated_as_paddle_does_it(run):
    resized, original = np.meshgrid(np.arange(32, 1345, 32), np.arange(1, 12001))
    im_shape = resized.reshape(-1, 2).astype(np.float32)
    scale_factor = (resized / original).reshape(-1, 2).astype(np.float32)
    expected = (im_shape / scale_factor).astype(np.int32)
    assert (expected != original.reshape(-1, 2)).any()  # So rounding to nearest would not do.

    model = pin_image_size(ir.from_proto(onnx.parser.parse_model(DIVISION)))
    feeds = {"im_shape": im_shape, "scale_factor": scale_factor}
    np.testing.assert_array_equal(run(to_bytes(adapt(model, Target())), feeds), expected)
