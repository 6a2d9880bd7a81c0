"""Enumerations with FastDeploy's names and numbers."""

from enum import IntEnum


class ModelFormat(IntEnum):
    AUTOREC = 0
    PADDLE = 1
    ONNX = 2
    RKNN = 3
    TORCHSCRIPT = 4
    SOPHGO = 5


class Backend(IntEnum):
    UNKOWN = 0  # FastDeploy's spelling. It leaves the choice to the chain.
    ORT = 1
    TRT = 2
    PDINFER = 3
    POROS = 4
    OPENVINO = 5
    LITE = 6
    RKNPU2 = 7
    SOPHGOTPU = 8


class Device(IntEnum):
    CPU = 0
    GPU = 1
    RKNPU = 2
    IPU = 3
    SOPHGOTPU = 7
