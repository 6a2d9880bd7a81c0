"""Second names that FastDeploy has for things. ``C`` is its compiled module."""

from types import SimpleNamespace

from deployrt.compat.inner.tensor import FDDataType, FDTensor, TensorInfo
from deployrt.compat.outer import features
from deployrt.log import set_logger
from deployrt.option import Backend, Device, ModelFormat, RuntimeOption
from deployrt.results.classification import ClassifyResult
from deployrt.results.detection import DetectionResult, Mask
from deployrt.results.visualize import vis_detection
from deployrt.vision import classification, detection
from deployrt.vision.detection.model import Detector

FastDeployModel = Detector  # Not Model: programs construct it, and use its nms.
visualize = SimpleNamespace(vis_detection=vis_detection)

C = SimpleNamespace(
    Backend=Backend,
    Device=Device,
    FDDataType=FDDataType,
    FDTensor=FDTensor,
    ModelFormat=ModelFormat,
    RuntimeOption=RuntimeOption,
    TensorInfo=TensorInfo,
    get_available_backends=features.get_available_backends,
    is_built_with_gpu=features.is_built_with_gpu,
    is_built_with_openvino=features.is_built_with_openvino,
    is_built_with_ort=features.is_built_with_ort,
    is_built_with_paddle=features.is_built_with_paddle,
    is_built_with_trt=features.is_built_with_trt,
    set_logger=set_logger,
    vision=SimpleNamespace(
        ClassifyResult=ClassifyResult,
        DetectionResult=DetectionResult,
        Mask=Mask,
        classification=classification,
        detection=detection,
        vis_detection=vis_detection,
    ),
)
