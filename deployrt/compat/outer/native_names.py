"""Second names that FastDeploy has for things. ``C`` is its compiled module."""

from types import SimpleNamespace

from deployrt.compat.inner.tensor import FDDataType, FDTensor, TensorInfo
from deployrt.compat.outer import features
from deployrt.log import set_logger
from deployrt.option import Backend, Device, ModelFormat, RuntimeOption
from deployrt.results.classification import ClassifyResult
from deployrt.results.detection import DetectionResult, Mask
from deployrt.results.keypoints import KeyPointDetectionResult, vis_keypoint_detection
from deployrt.results.ocr import OCRResult
from deployrt.results.ocr_drawing import vis_ppocr
from deployrt.results.segmentation import SegmentationResult
from deployrt.results.segmentation_drawing import (
    swap_background,
    swap_background_segmentation,
    vis_segmentation,
)
from deployrt.results.visualize import vis_detection
from deployrt.vision import classification, detection, keypointdetection, ocr, segmentation
from deployrt.vision.detection.model import Detector

FastDeployModel = Detector  # Not Model: programs construct it, and use its nms.
visualize = SimpleNamespace(
    swap_background=swap_background,
    swap_background_segmentation=swap_background_segmentation,
    vis_detection=vis_detection,
    vis_keypoint_detection=vis_keypoint_detection,
    vis_ppocr=vis_ppocr,
    vis_segmentation=vis_segmentation,
)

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
        KeyPointDetectionResult=KeyPointDetectionResult,
        Mask=Mask,
        OCRResult=OCRResult,
        SegmentationResult=SegmentationResult,
        classification=classification,
        detection=detection,
        keypointdetection=keypointdetection,
        ocr=ocr,
        segmentation=segmentation,
        **vars(visualize),
    ),
)
