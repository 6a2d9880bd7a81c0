"""A classifier of three layers, which names an image's mean colour."""

import numpy as np
from onnx import helper
from support.tiny_models import save_model

COLOURS = ("red", "green", "blue", "no", "007", "cyan", "dark")
CONFIG = """\
PreProcess:
  transform_ops:
  - ResizeImage:
      resize_short: 20
  - CropImage:
      size: 16
  - NormalizeImage:
      scale: 1.0/255.0
      mean: [0.5, 0.5, 0.5]
      std: [0.25, 0.25, 0.25]
      order: ''
  - ToCHWImage:
PostProcess:
  Topk:
    topk: 5
    label_list: [red, green, blue, no, 007, cyan, dark]
"""


def tiny_classifier(folder, config=CONFIG, last="Softmax", name="x", size=(16, 16)):
    nodes = [
        helper.make_node("GlobalAveragePool", [name], ["mean"]),
        helper.make_node("Flatten", ["mean"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["logits"]),
        helper.make_node(last, ["logits"], ["y"]),
    ]
    mixed = [[0.1, 0, 0], [0, 0, 0.2], [-0.3, 0.4, 0.4], [-0.4, -0.4, -0.4]]
    weights = np.ascontiguousarray(np.vstack([np.eye(3), mixed]).T, np.float32)
    save_model(folder / "model.onnx", nodes, {name: ["N", 3, *size]}, {"y": ["N", 7]}, w=weights)
    if config:
        (folder / "inference.yml").write_text(config)
    return folder
