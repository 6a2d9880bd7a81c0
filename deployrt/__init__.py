"""Run exported vision models on the fastest backend that really works on this machine."""

from deployrt.compat.inner.unsupported import explaining as _explaining
from deployrt.lazy import lazy_exports

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        ".errors": [
            "BackendError",
            "DeployRTError",
            "DownloadError",
            "InputError",
            "ModelError",
            "NoBackendError",
            "OptionError",
            "StateError",
            "UnsupportedModelError",
        ],
        ".log": ["set_logger"],
        ".option": ["Backend", "Device", "ModelFormat", "RuntimeOption"],
        ".runtime": ["Runtime"],
        ".hub": ["download", "download_and_decompress", "download_model", "get_model_list"],
        ".export": ["export_model"],
        ".vision.loader": ["load"],
        ".results.detection": ["DetectionResult"],
        ".results.drawing": ["vis_detection"],
        ".vision.detection": ["DETR", "PPYOLO", "PPYOLOE", "PicoDet", "YOLOv3", "YOLOv5", "YOLOv8"],
        ".compat.outer.features": [
            "is_built_with_gpu",
            "is_built_with_ort",
            "is_built_with_paddle",
            "is_built_with_trt",
        ],
        ".compat.outer.native_names": ["C", "FastDeployModel"],
        ".compat.inner.tensor": ["FDDataType", "TensorInfo"],
    },
    submodules=["scaleout", "serving", "utils", "vision"],
)
__getattr__ = _explaining(__name__, __getattr__)
