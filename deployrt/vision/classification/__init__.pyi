from deployrt.compat.inner.classifiers import PaddleClasPostprocessor as PaddleClasPostprocessor
from deployrt.compat.inner.classifiers import PaddleClasPreprocessor as PaddleClasPreprocessor
from deployrt.compat.inner.classifiers import YOLOv5ClsPostprocessor as YOLOv5ClsPostprocessor
from deployrt.compat.inner.classifiers import YOLOv5ClsPreprocessor as YOLOv5ClsPreprocessor
from deployrt.vision.classification.contributed import ResNet as ResNet
from deployrt.vision.classification.contributed import YOLOv5Cls as YOLOv5Cls
from deployrt.vision.classification.paddleclas import EfficientNet as EfficientNet
from deployrt.vision.classification.paddleclas import GhostNet as GhostNet
from deployrt.vision.classification.paddleclas import Inceptionv3 as Inceptionv3
from deployrt.vision.classification.paddleclas import MobileNetv1 as MobileNetv1
from deployrt.vision.classification.paddleclas import MobileNetv2 as MobileNetv2
from deployrt.vision.classification.paddleclas import MobileNetv3 as MobileNetv3
from deployrt.vision.classification.paddleclas import PaddleClasModel as PaddleClasModel
from deployrt.vision.classification.paddleclas import PPHGNet as PPHGNet
from deployrt.vision.classification.paddleclas import PPLCNet as PPLCNet
from deployrt.vision.classification.paddleclas import PPLCNetv2 as PPLCNetv2
from deployrt.vision.classification.paddleclas import ResNet50vd as ResNet50vd
from deployrt.vision.classification.paddleclas import ShuffleNetv2 as ShuffleNetv2
from deployrt.vision.classification.paddleclas import SqueezeNet as SqueezeNet
from deployrt.vision.classification.paddleclas import SwinTransformer as SwinTransformer
from deployrt.vision.classification.plain import ImageClassifier as ImageClassifier
from deployrt.vision.classification.transformers import (
    TransformersClassifier as TransformersClassifier,
)
from deployrt.vision.classification.yolo import YOLOv8Cls as YOLOv8Cls
from deployrt.vision.detection.paddledet_names import PPShiTuV2Detector as PPShiTuV2Detector
