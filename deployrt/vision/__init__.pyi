from deployrt.compat.inner.results import fd_result_to_json as fd_result_to_json
from deployrt.compat.outer.features import disable_flycv as disable_flycv
from deployrt.compat.outer.features import enable_flycv as enable_flycv
from deployrt.compat.outer.native_names import visualize as visualize
from deployrt.results.classification import ClassifyResult as ClassifyResult
from deployrt.results.detection import DetectionResult as DetectionResult
from deployrt.results.keypoints import KeyPointDetectionResult as KeyPointDetectionResult
from deployrt.results.keypoints import vis_keypoint_detection as vis_keypoint_detection
from deployrt.results.ocr import OCRResult as OCRResult
from deployrt.results.ocr_drawing import vis_ppocr as vis_ppocr
from deployrt.results.segmentation import SegmentationResult as SegmentationResult
from deployrt.results.segmentation_drawing import swap_background as swap_background
from deployrt.results.segmentation_drawing import (
    swap_background_segmentation as swap_background_segmentation,
)
from deployrt.results.segmentation_drawing import vis_segmentation as vis_segmentation
from deployrt.results.visualize import vis_detection as vis_detection
from deployrt.vision import classification as classification
from deployrt.vision import detection as detection
from deployrt.vision import evaluation as evaluation
from deployrt.vision import keypointdetection as keypointdetection
from deployrt.vision import ocr as ocr
from deployrt.vision import segmentation as segmentation
from deployrt.vision import utils as utils
