"""FastDeploy #2342: below 224 px, PP-YOLOE gave NaN or zeros at random in TensorRT batches."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.backends import TIMINGS, options_or_skip
from support.parity import assert_parity, rows_of

import deployrt
from deployrt.graph.target import Target

SIDE, COPIES, STRIDES = 192, 10, (32, 16, 8)


def cells(side):
    return [(side // stride) ** 2 for stride in STRIDES]


def shrunk(model, folder, config):
    """PP-YOLOE as an export at 192 px has it: the same layers, with 756 anchors."""
    graph = onnx.load_from_string(model.spec.store.onnx(Target()))
    centres = [np.indices((SIDE // s,) * 2)[::-1].reshape(2, -1).T + 0.5 for s in STRIDES]
    tables = {(8400, 2): np.vstack(centres), (8400, 1): np.repeat(STRIDES, cells(SIDE))[:, None]}
    sizes = {640: SIDE, 8400: sum(cells(SIDE)), **dict(zip(cells(640), cells(SIDE), strict=True))}
    for tensor in graph.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if array.dtype.kind == "i":
            new = np.reshape([sizes.get(size, size) for size in array.flat], array.shape)
        else:
            new = tables.get(array.shape, array)
        tensor.CopyFrom(numpy_helper.from_array(new.astype(array.dtype), tensor.name))
    for value in (*graph.graph.input, *graph.graph.output):
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_value in sizes:
                dimension.dim_value = sizes[dimension.dim_value]
    del graph.graph.value_info[:], graph.metadata_props[:]
    onnx.save(graph, folder / "model.onnx")
    (folder / "infer_cfg.yml").write_text(config.read_text().replace("640", str(SIDE)))
    return folder


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    "backend", ["fake-tensorrt", pytest.param("tensorrt", marks=pytest.mark.gpu)]
)
def test_fewer_anchors_than_top_k_in_a_batch(shared, tmp_path, monkeypatch, backend):
    make_option = options_or_skip(backend, monkeypatch)
    source, image = shared / "models/ppyoloe_small", shared / "images/000000014439.jpg"
    on_cpu = options_or_skip("onnxruntime")
    with deployrt.load(source, on_cpu()) as full_size:
        folder = shrunk(full_size, tmp_path, source / "infer_cfg.yml")
        nms = replace(full_size.nms, nms_top_k=1000)
    with deployrt.load(folder, on_cpu()) as reference:
        reference.nms = nms
        expected = reference.predict(image)
    timings = {"timing_cache_file": TIMINGS} if backend == "tensorrt" else {}
    with deployrt.load(folder, make_option(max_batch_size=COPIES, **timings)) as model:
        model.nms = nms
        runs = [model.batch_predict([image] * COPIES) for _ in range(3 if timings else 2)]
        assert COPIES in [lane.key.batch for lane in model._pipeline.lanes.idle]
    assert all(run == runs[0] for run in runs[1:])
    for result in runs[0]:
        assert np.isfinite(rows_of(result)).all()
        assert assert_parity(result, rows_of(expected), nms).matched > 10
