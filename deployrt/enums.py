"""Enumerations with FastDeploy's names and numbers."""

from enum import IntEnum


class NamedEnum(IntEnum):
    """Prints as ``Device.CPU`` in every Python version, as FastDeploy's enumerations do."""

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


class ModelFormat(NamedEnum):
    AUTOREC = 0
    PADDLE = 1
    ONNX = 2
    RKNN = 3
    TORCHSCRIPT = 4
    SOPHGO = 5


class Backend(NamedEnum):
    UNKOWN = 0  # FastDeploy's spelling. It leaves the choice to the chain.
    ORT = 1
    TRT = 2
    PDINFER = 3
    POROS = 4
    OPENVINO = 5
    LITE = 6
    RKNPU2 = 7
    SOPHGOTPU = 8


class Device(NamedEnum):
    CPU = 0
    GPU = 1
    RKNPU = 2
    IPU = 3
    SOPHGOTPU = 7
