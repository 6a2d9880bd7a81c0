import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import small_detr
from support.networks import CPU_BACKENDS, assert_tensorrt_rtx_builds, run_source
from support.parity import assert_parity
from support.tiny_models import option_for

import deployrt
from deployrt import DETR, ModelError, YOLOv8
from deployrt.formats.detr import DetrSource
from deployrt.ops.image.steps import NormalizeImage, Permute, ShortestEdgeResize
from deployrt.vision.detection.detr import detr_spec

# What transformers gives; see make_expected.py.
EXPECTED = json.loads(Path(__file__).with_name("expected.json").read_text())
PHOTO = Path(deployrt.__file__).parent / "hub/photo/coffee.jpg"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return small_detr.write(tmp_path_factory.mktemp("detr"))


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_the_default_model_equals_transformers(backend):
    # The comparison at load takes two more runs. It is of these two backends, so once is enough.
    option = option_for(backend, compare_backends=backend == "openvino")
    with DETR(runtime_option=option) as model:
        result = model.predict(PHOTO)
    expected = np.array(EXPECTED["photo"])
    expected[:, 2:] = expected[:, 2:].clip(0)
    assert assert_parity(result, expected, model.nms).matched == 3
    assert result.class_names == ["cup", "dining table", "spoon"]


@pytest.mark.parametrize("timm", [False, True])
@pytest.mark.parametrize("version", [4, 5])
def test_a_fine_tuned_folder_equals_transformers(timm, version, tmp_path):
    source = DetrSource(small_detr.write(tmp_path, small_detr.tensors(timm, version)))
    boxes, scores = run_source(source, pixel_values=small_detr.images())
    np.testing.assert_allclose(boxes, EXPECTED["small"]["boxes"], atol=2e-5)
    np.testing.assert_allclose(scores, EXPECTED["small"]["scores"], atol=2e-5)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_weights_load_exactly(dtype, tmp_path):
    narrow = {key: value.astype(dtype) for key, value in small_detr.tensors().items()}
    wide = {key: value.astype(np.float32) for key, value in narrow.items()}
    first, second = (
        run_source(DetrSource(small_detr.write(tmp_path, each)), pixel_values=small_detr.images())
        for each in (narrow, wide)
    )
    assert all(map(np.array_equal, first, second))


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_a_batch_of_mixed_sizes_equals_single_calls(backend, small):
    random = np.random.default_rng(0)
    sizes = (50, 80), (90, 30), (50, 80), (1, 1), (1, 5000)
    images = [random.integers(256, size=(*size, 3), dtype=np.uint8) for size in sizes]
    with DETR(small, option_for(backend)) as model:
        assert model.labels == small_detr.LABELS
        for image, result in zip(images, model.batch_predict(images, 0.001), strict=True):
            assert len(result) == small_detr.QUERIES
            assert_parity(result, model.predict(image, 0.001), model.nms)


def test_tensorrt_rtx_builds_the_graph(small):
    shapes = (1, 3, 1, 1), (1, 3, 64, 96), (4, 3, 96, 96)
    assert_tensorrt_rtx_builds(DetrSource(small), shapes)


@pytest.mark.parametrize(
    ("processor", "steps"),
    [
        ({"size": 600, "max_size": 900}, [ShortestEdgeResize(600, 900)]),
        ({"do_resize": True}, [ShortestEdgeResize(800, 1333)]),
        ({"do_resize": False}, []),
    ],
)
def test_preprocessing_comes_from_the_folder(processor, steps, tmp_path):
    colours = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    spec = detr_spec(small_detr.write(tmp_path, processor=processor | colours))
    assert spec.preprocessing.steps == (*steps, NormalizeImage((0.5,) * 3, (0.25,) * 3), Permute())


def test_missing_preprocessing_is_reported(tmp_path, caplog):
    (small_detr.write(tmp_path) / "preprocessor_config.json").unlink()
    assert detr_spec(tmp_path).preprocessing.steps[0] == ShortestEdgeResize(800, 1333)
    assert "preprocessor_config.json is missing" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "conditional_detr"}, "conditional_detr"),
        ({"architectures": ["DetrForSegmentation"]}, "DetrForSegmentation"),
        ({"dilation": True}, "dilation"),
        ({"position_embedding_type": "learned"}, "learned"),
        ({"activation_function": "gelu"}, "gelu"),
        ({"backbone_config": None, "backbone": "resnext50_32x4d"}, "resnext50_32x4d"),
        ({"backbone_config": {"model_type": "swin"}}, "swin"),
        ({"backbone_config": {"downsample_in_bottleneck": True}}, "downsample_in_bottleneck"),
        ({"decoder_layers": 1}, r"no place for, starting with decoder\.layers\.1"),
        ({"decoder_layers": 10**9}, r"lacks the tensor decoder\.layers\.2"),
        ({"encoder_attention_heads": 5}, "5 attention heads"),
        ({"id2label": {"0": "cat"}}, "class count of 2, but id2label in config.json names 1"),
        ({"id2label": {"1": "cat", "2": "dog"}}, "counting from 0"),
        ({"processor": {"size": {"height": 64, "width": 64}}}, "shortest_edge and longest_edge"),
        ({"processor": {"pad_size": {"height": 64, "width": 64}}}, "pad_size"),
        ({"processor": {"resample": 3}}, "resample"),
        ({"processor": {"image_std": "red"}}, r"preprocessor_config\.json: std"),
    ],
)
def test_another_architecture_is_refused_by_name(changes, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        detr_spec(small_detr.write(tmp_path, **changes))


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "preprocessor_config.json"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_file_is_named(name, share, tmp_path):
    path = small_detr.write(tmp_path) / name
    os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(ModelError, match=name):
        detr_spec(tmp_path)


def test_a_pickle_is_never_loaded(tmp_path):
    (small_detr.write(tmp_path) / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError, match="pickle"):
        detr_spec(tmp_path)


def test_the_wrong_class_names_the_right_one(small, tmp_path):
    with pytest.raises(ModelError, match="Load it with DETR"):
        YOLOv8(small)
    (tmp_path / "yolo.onnx").write_bytes(b"\x08")
    with pytest.raises(ModelError, match=r"not a DETR checkpoint.*deployrt\.load"):
        DETR(tmp_path / "yolo.onnx")


def test_an_export_loads_through_its_own_class_only(small, tmp_path):
    deployrt.export_model(small, tmp_path / "exported.onnx")
    assert detr_spec(tmp_path / "exported.onnx").labels == small_detr.LABELS
    with pytest.raises(ModelError, match="Load it with DETR"):
        YOLOv8(tmp_path / "exported.onnx")


def test_a_mistyped_path_is_not_a_hub_name(tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match="runs/detr does not exist"):
        detr_spec("runs/detr")


class Hub(BaseHTTPRequestHandler):
    """The part of the Hub's protocol that serves the files of one folder."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        file = self.server.folder / self.path.rpartition("/")[2]
        content = file.read_bytes() if file.exists() else b""
        status = 200 if content else 403 if file.suffix == ".safetensors" else 404
        self.send_response(status)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", f'"{file.stem}"')
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


FETCH = """
from deployrt.errors import DownloadError
from deployrt.formats.detr.download import fetch_checkpoint
try:
    print(sorted(path.name for path in fetch_checkpoint("someone/model").iterdir()))
except DownloadError as error:
    print(error)
"""


def test_a_download_fails_clearly_then_works_then_needs_no_network(tmp_path):
    server = HTTPServer(("127.0.0.1", 0), Hub)
    server.folder, server.requests = small_detr.write(tmp_path / "served"), []
    address = f"http://127.0.0.1:{server.server_port}"
    variables = {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path), "NO_PROXY": "127.0.0.1"}
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def fetch():
        server.requests.clear()
        command = [sys.executable, "-c", FETCH]
        return subprocess.check_output(command, env=os.environ | variables, text=True).strip()

    try:
        (server.folder / "preprocessor_config.json").unlink()
        (server.folder / "model.safetensors").rename(tmp_path / "held back")
        failure = fetch()
        assert f"{address}/someone/model/resolve/main/model.safetensors" in failure
        assert "403" in failure and "local folder" in failure
        (tmp_path / "held back").rename(server.folder / "model.safetensors")
        assert fetch() == "['config.json', 'model.safetensors']"
        assert server.requests
        assert fetch() == "['config.json', 'model.safetensors']"
        assert not server.requests
    finally:
        server.shutdown()
        server.server_close()
