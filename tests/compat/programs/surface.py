"""FastDeploy's names, signatures and defaults, as far as they need no model."""

import inspect
import json

import fastdeploy as fd


def signatures(owner):
    return {
        name: [
            [
                parameter.name,
                None if parameter.default is parameter.empty else str(parameter.default),
            ]
            for parameter in inspect.signature(method).parameters.values()
        ]
        for name, method in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_")
    }


def settings(owner):
    values = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    return {name: "method" if callable(value) else text(value) for name, value in values.items()}


def text(value):
    return f"{value:.6g}" if isinstance(value, float) else str(value)


option = fd.RuntimeOption()
detection = fd.vision.detection
enums = (fd.Backend, fd.Device, fd.FDDataType, fd.ModelFormat)
sub_options = ("trt_option", "ort_option", "paddle_infer_option", "openvino_option")
record = {
    "enums": {
        kind.__name__: {str(member): int(member) for member in kind.__members__.values()}
        for kind in enums
    },
    "signatures": {
        "RuntimeOption": signatures(fd.RuntimeOption),
        "Runtime": signatures(fd.Runtime),
    },
    "settings": {
        **{name: settings(getattr(option, name)) for name in sub_options},
        "NMSOption": settings(fd.C.vision.detection.NMSOption()),
        "YOLOv5Preprocessor": settings(detection.YOLOv5Preprocessor()),
        "YOLOv5Postprocessor": settings(detection.YOLOv5Postprocessor()),
        "YOLOv8Postprocessor": settings(detection.YOLOv8Postprocessor()),
    },
    "classes": [
        name
        for name, value in inspect.getmembers(detection, inspect.isclass)
        if name.endswith(("processor", "Option")) or issubclass(value, fd.FastDeployModel)
    ],
}
print("RECORD", json.dumps(record))
