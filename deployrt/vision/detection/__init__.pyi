from deployrt.compat.inner.postprocessors import NMSOption as NMSOption
from deployrt.compat.inner.postprocessors import PaddleDetPostprocessor as PaddleDetPostprocessor
from deployrt.compat.inner.postprocessors import YOLOv5Postprocessor as YOLOv5Postprocessor
from deployrt.compat.inner.postprocessors import YOLOv8Postprocessor as YOLOv8Postprocessor
from deployrt.compat.inner.preprocessors import PaddleDetPreprocessor as PaddleDetPreprocessor
from deployrt.compat.inner.preprocessors import YOLOv5Preprocessor as YOLOv5Preprocessor
from deployrt.compat.inner.preprocessors import YOLOv8Preprocessor as YOLOv8Preprocessor
from deployrt.vision.detection.contributed import YOLOR as YOLOR
from deployrt.vision.detection.contributed import ScaledYOLOv4 as ScaledYOLOv4
from deployrt.vision.detection.contributed import YOLOv6 as YOLOv6
from deployrt.vision.detection.contributed import YOLOv7 as YOLOv7
from deployrt.vision.detection.contributed import YOLOv7End2EndORT as YOLOv7End2EndORT
from deployrt.vision.detection.contributed import YOLOv7End2EndTRT as YOLOv7End2EndTRT
from deployrt.vision.detection.contributed import YOLOv7Postprocessor as YOLOv7Postprocessor
from deployrt.vision.detection.contributed import YOLOv7Preprocessor as YOLOv7Preprocessor
from deployrt.vision.detection.detr import DETR as DETR
from deployrt.vision.detection.paddledet import PPYOLO as PPYOLO
from deployrt.vision.detection.paddledet import PPYOLOE as PPYOLOE
from deployrt.vision.detection.paddledet import PaddleDetectionModel as PaddleDetectionModel
from deployrt.vision.detection.paddledet import PicoDet as PicoDet
from deployrt.vision.detection.paddledet import YOLOv3 as YOLOv3
from deployrt.vision.detection.rfdetr import RFDETR as RFDETR
from deployrt.vision.detection.rfdetr_seg import RFDETRSeg as RFDETRSeg
from deployrt.vision.detection.rtdetr import RTDETR as RTDETR
from deployrt.vision.detection.yolo import YOLOv5 as YOLOv5
from deployrt.vision.detection.yolo import YOLOv8 as YOLOv8
from deployrt.vision.detection.yolo_processors import (
    YOLOv5SegPostprocessor as YOLOv5SegPostprocessor,
)
from deployrt.vision.detection.yolo_processors import YOLOv5SegPreprocessor as YOLOv5SegPreprocessor
from deployrt.vision.detection.yolo_tasks import YOLOv5Seg as YOLOv5Seg
from deployrt.vision.detection.yolo_tasks import YOLOv8OBB as YOLOv8OBB
from deployrt.vision.detection.yolo_tasks import YOLOv8Pose as YOLOv8Pose
from deployrt.vision.detection.yolo_tasks import YOLOv8Seg as YOLOv8Seg
from deployrt.vision.detection.yolox import YOLOX as YOLOX
