from deployrt.compat.inner.segmentation import PaddleSegPostprocessor as PaddleSegPostprocessor
from deployrt.compat.inner.segmentation import PaddleSegPreprocessor as PaddleSegPreprocessor
from deployrt.vision.segmentation.paddleseg import PaddleSegModel as PaddleSegModel
from deployrt.vision.segmentation.segformer import SegFormer as SegFormer
from deployrt.vision.segmentation.yolo import YOLOSemantic as YOLOSemantic
