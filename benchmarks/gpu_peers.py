"""Today's usual ways of running PP-YOLOE+ on a GPU. Each returns rows of class, score, corners."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

import deployrt
from deployrt.backends.base import LoadRequest
from deployrt.extras import require
from deployrt.formats.onnx import OnnxSource
from deployrt.formats.source import NetworkInfo
from deployrt.formats.store import ModelStore
from deployrt.runtime.network import Network
from deployrt.tensors import TensorSpec

SIDE = 640


def preprocess(image: np.ndarray, tensor: np.ndarray, scale_factor: np.ndarray) -> None:
    """The steps of infer_cfg.yml, one at a time, with OpenCV and NumPy."""
    rgb = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    pixels = cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).astype(np.float32)
    pixels *= 1 / 255
    tensor[0] = pixels.transpose(2, 0, 1)
    scale_factor[0] = SIDE / image.shape[0], SIDE / image.shape[1]


class _WithItsPlugin(OnnxSource):
    """The file as it is: deployrt would otherwise cut the plugin off."""

    def to_onnx(self):
        return require("onnx_ir", None).load(self.name)

    def describe(self) -> NetworkInfo:
        graph = self.to_onnx().graph
        inputs, outputs = (
            tuple(TensorSpec(v.name, tuple(v.shape), v.dtype.numpy().name) for v in side)
            for side in (graph.inputs, graph.outputs)
        )
        return NetworkInfo(inputs, outputs)


class TensorRTWithBatchedNms:
    """FastDeploy's recipe: preprocessing on the CPU, pinned copies, and the NMS plugin."""

    def __init__(self, folder: Path, option: deployrt.RuntimeOption) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "batched_nms.onnx")
            deployrt.export_model(folder, file, "tensorrt-8.5", "trt-plugin", plugin="batched")
            self._network = Network(LoadRequest(ModelStore(_WithItsPlugin(file), option), option))
        session, self._info = self._network.session, self._network.info
        self._driver, self._host = session.driver, {}
        with self._driver:
            self._binding = session.bind({spec.name: spec.shape for spec in self._info.inputs})
            for spec in (*self._info.inputs, *self._info.outputs):
                shape = self._binding.shapes[spec.name]
                pinned = self._driver.allocate_pinned(int(np.prod(shape)) * 4).array
                self._host[spec.name] = pinned.view(spec.dtype).reshape(shape)

    def preprocess(self, image: np.ndarray) -> None:
        preprocess(image, self._host["image"], self._host["scale_factor"])

    def __call__(self, image: np.ndarray) -> np.ndarray:
        self.preprocess(image)
        binding, host = self._binding, self._host
        with self._driver:
            for spec in self._info.inputs:
                binding.stream.upload(binding.pointers[spec.name], host[spec.name])
            binding.enqueue()
            for spec in self._info.outputs:
                binding.stream.download(host[spec.name], binding.pointers[spec.name])
            binding.stream.synchronize()
        columns = (host[f"detection_{name}"][0] for name in ("classes", "scores", "boxes"))
        return np.column_stack(list(columns))[: host["num_detections"].item()]


class OrtOnPaddle2Onnx:
    """ONNX Runtime's CUDA provider at its defaults, on paddle2onnx's export with its NMS."""

    def __init__(self, file: Path, **provider_options: str) -> None:
        ort = require("onnxruntime", "onnxruntime-gpu")
        ort.preload_dlls()
        options = ort.SessionOptions()
        options.log_severity_level = 3
        providers = [("CUDAExecutionProvider", provider_options)]
        self._session = ort.InferenceSession(str(file), options, providers=providers)
        assert "CUDAExecutionProvider" in self._session.get_providers()
        self._feeds = {
            "image": np.empty((1, 3, SIDE, SIDE), np.float32),
            "scale_factor": np.empty((1, 2), np.float32),
        }

    def __call__(self, image: np.ndarray) -> np.ndarray:
        preprocess(image, *self._feeds.values())
        return self._session.run(None, self._feeds)[0]
