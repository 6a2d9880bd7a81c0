import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import deployrt as fd
from deployrt.tensors import ShapeRange


def read(option, dotted):
    for name in dotted.split("."):
        option = getattr(option, name)
    return option


@pytest.mark.parametrize(
    ("setter", "arguments", "field", "value"),
    [
        ("use_gpu", [2], "device_id", 2),
        ("use_gpu", [], "device", fd.Device.GPU),
        ("use_paddle_backend", [], "backend", fd.Backend.PDINFER),
        ("enable_paddle_to_trt", [], "backend", fd.Backend.TRT),
        ("set_cpu_thread_num", [np.int64(3)], "cpu_thread_num", 3),
        ("set_model_path", [Path("a"), Path("b")], "params_file", "b"),
        ("set_model_buffer", [bytearray(b"graph")], "model_file", b"graph"),
        ("set_model_buffer", [b"graph", b"weights"], "params_file", b"weights"),
        ("set_model_buffer", [b"graph"], "model_from_memory", True),
        ("enable_trt_fp16", [], "trt_option.enable_fp16", True),
        ("set_trt_cache_file", [Path("model.trt")], "trt_option.serialize_file", "model.trt"),
        ("set_trt_max_batch_size", [4], "trt_option.requested_batch_size", 4),
        ("set_trt_max_workspace_size", [1 << 33], "trt_option.max_workspace_size", 1 << 33),
        ("enable_paddle_log_info", [], "paddle_infer_option.enable_log_info", True),
        ("set_paddle_mkldnn_cache_size", [5], "paddle_infer_option.mkldnn_cache_size", 5),
        ("delete_paddle_backend_pass", ["fuse"], "paddle_infer_option.deleted_passes", ["fuse"]),
        ("enable_profiling", [False, 7, 2], "profiling.repeat", 7),
        # FastDeploy's own do nothing, or raise.
        ("set_paddle_mkldnn", [False], "paddle_infer_option.enable_mkldnn", False),
        ("set_ort_graph_opt_level", [1], "ort_option.graph_optimization_level", 1),
    ],
)
def test_setter_reaches_its_field(setter, arguments, field, value):
    option = fd.RuntimeOption()
    assert read(option, field) != value
    assert getattr(option, setter)(*arguments) is None
    assert read(option, field) == value


def test_shapes_may_be_arrays_and_default_to_the_smallest():
    option = fd.RuntimeOption()
    option.set_trt_input_shape("a", np.array([1, 3]))
    option.trt_option.set_shape("b", [1, 3], np.array([2, 3]), (4, 3))
    assert option.trt_option.shapes == {
        "a": ShapeRange.fixed((1, 3)),
        "b": ShapeRange((1, 3), (2, 3), (4, 3)),
    }


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("option.use_gpu(-1)", "device_id"),
        ("option.use_gpu('0')", "device_id"),
        ("option.set_cpu_thread_num(1.5)", "cpu_thread_num"),
        ("option.strict = 'False'", "strict"),
        ("option.cuda_driver = 'cupy'", "cuda_driver"),
        ("option.device = 'tpu'", "device"),
        ("option.device = fd.Backend.ORT", "Backend.ORT as device"),
        ("option.device = fd.Device.IPU", "Device.IPU"),
        ("option.backend = fd.Backend.LITE", "Backend.LITE"),
        ("option.trt_option = None", "trt_option"),
        ("option.trt_option.max_batch_size = 0", "max_batch_size"),
        ("option.trt_option.optimization_level = 6", "optimization_level"),
        ("option.ort_option.graph_optimization_level = 7", "graph_optimization_level"),
        ("option.openvino_option.set_performance_hint('FAST')", "hint"),
        ("option.set_openvino_device('GPU')", "CPU only"),
        ("option.set_trt_input_shape('image', [2, 3], [1, 3], [4, 3])", "image"),
        ("option.set_trt_input_shape('image', [1.5, 3])", "image"),
        ("option.set_model_path(None)", "model_path"),
        ("option.set_model_path('a.rknn', '', fd.ModelFormat.RKNN)", "RKNN"),
        ("option.set_model_buffer('model.onnx')", "set_model_path"),
        ("option.set_encryption_key('key')", "encrypted"),
        ("option.enable_profiling(repeat=0)", "repeat"),
        ("option.use_kunlunxin(device_id=0)", "KunlunXin"),
        ("option.use_ascend()", "Ascend"),
        ("option.use_ipu()", "IPU"),
        ("option.use_rknpu2()", "RKNPU"),
        ("option.use_sophgo()", "Sophgo"),
        ("option.use_lite_backend()", "Paddle Lite"),
        ("option.use_poros_backend()", "Poros"),
    ],
)
def test_bad_value_is_named_and_changes_nothing(statement, named):
    option = fd.RuntimeOption()
    with pytest.raises(fd.OptionError, match=named):
        exec(statement, {"option": option, "fd": fd})
    assert option == fd.RuntimeOption()


def test_misspelt_names_are_refused():
    option = fd.RuntimeOption()
    for owner in (option, option.trt_option, option.ort_option, option.paddle_infer_option):
        with pytest.raises(AttributeError):
            owner.enable_fp61 = True


@pytest.mark.parametrize(
    "statement",
    [
        "option.enable_pinned_memory()",
        "option.set_external_raw_stream(0)",
        "option.disable_valid_backend_check()",
        "option.enable_paddle_trt_collect_shape()",
        "option.disable_paddle_trt_ops(['concat'])",
        "option.paddle_infer_option.enable_trt = True",
        "option.set_trt_input_data('image', [1.0])",
        "option.ort_option.device_id = 1",
        "option.openvino_option.set_affinity('NO')",
        "option.set_openvino_shape_info({'image': [1, 3]})",
        "option.set_openvino_cpu_operators(['MulticlassNms'])",
        "option.enable_lite_fp16()",
        "option.paddle_lite_option.power_mode = 1",
        "option.poros_option.enable_fp16 = True",
        "option.set_ipu_config(enable_fp16=True)",
        "fd.vision.enable_flycv()",
    ],
)
def test_meaningless_option_says_so_once(statement, caplog):
    for _ in range(2):
        exec(statement, {"option": fd.RuntimeOption(), "fd": fd})
    assert len(caplog.messages) == 1
    assert "has no effect" in caplog.messages[0]


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda option: pickle.loads(pickle.dumps(option))]
)
def test_copies_are_equal_and_independent(duplicate, caplog):
    option = fd.RuntimeOption()
    option.use_gpu(1)
    option.set_model_buffer(b"graph", b"weights")
    option.set_trt_input_shape("image", [1, 3])
    twin = duplicate(option)
    assert twin == option
    assert type(twin) is fd.RuntimeOption
    twin.set_trt_input_shape("other", [1])
    assert twin != option
    assert not caplog.messages


def test_printing_leaves_out_the_weights():
    option = fd.RuntimeOption()
    option.set_model_buffer(bytes(1_000_000))
    assert "model_file : <1000000 bytes>" in str(option)
    assert "device : Device.CPU" in str(option)
