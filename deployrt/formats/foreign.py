"""Files that are no model for deployrt, known by name so that the message can say what they are."""

from __future__ import annotations

from pathlib import Path

from deployrt.errors import ModelError

_TO_ONNX = "Export the original model to ONNX instead."
_TORCH = (
    "a training checkpoint, not an exported model",
    "Export it to ONNX, or for YOLOv5 to .wts.",
)
_CONFIG = ("a configuration, not a model", "Give the model's file, and pass this as config_file=.")
_BY_SUFFIX = {
    ".xml": (
        "a model in OpenVINO's own format, which deployrt does not read",
        "Export the original model to ONNX instead: deployrt runs that on OpenVINO.",
    ),
    ".pt": _TORCH,
    ".pth": _TORCH,
    ".pdparams": (_TORCH[0], "Export it with PaddleDetection's tools/export_model.py."),
    **{
        suffix: (f"a {name} model, which deployrt does not read", _TO_ONNX)
        for suffix, name in {
            ".torchscript": "TorchScript",
            ".tflite": "TensorFlow Lite",
            ".pb": "TensorFlow",
            ".h5": "Keras",
            ".keras": "Keras",
            ".mlmodel": "Core ML",
            ".param": "ncnn",
            ".mnn": "MNN",
            ".rknn": "RKNN",
            ".nb": "Paddle Lite",
            ".ort": "ONNX Runtime mobile",
            ".caffemodel": "Caffe",
            ".weights": "Darknet",
        }.items()
    },
}
# Weights that lie beside one of those.
_GRAPHS_OF_WEIGHTS = {".bin": (".xml", ".param")}


def refuse_foreign(path: Path, start: bytes = b"") -> None:
    """``start`` is the file's first bytes: ONNX is read under any name."""
    suffix = path.suffix.lower()
    twins = [each for each in _GRAPHS_OF_WEIGHTS.get(suffix, ()) if path.with_suffix(each).exists()]
    may_be_onnx = start.startswith(b"\x08") and not twins and path.name != "saved_model.pb"
    known = _CONFIG if suffix in (".yml", ".yaml") else _BY_SUFFIX.get((*twins, suffix)[0])
    if known and not may_be_onnx:
        raise ModelError(f"{path} is {known[0]}. {known[1]}")


def refuse_foreign_among(files: list[Path]) -> None:
    """For a folder that holds no model of ours."""
    for path in files:
        # Data sets keep annotations in .xml files.
        is_annotation = path.suffix.lower() == ".xml" and not path.with_suffix(".bin").exists()
        if path.suffix.lower() in _BY_SUFFIX and not is_annotation:
            refuse_foreign(path)
