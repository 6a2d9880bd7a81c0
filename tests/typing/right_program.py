"""A user's program, which mypy checks and nothing runs. ``assert_type`` fails on ``Any`` too."""

from collections.abc import Iterator

import numpy as np
from typing_extensions import assert_type

import deployrt
from deployrt import DetectionResult, RuntimeOption
from deployrt.export import Export
from deployrt.report import Report
from deployrt.serving.server import SimpleServer

assert_type(deployrt.__version__, str)
option = assert_type(deployrt.RuntimeOption(), RuntimeOption)
option.use_trt_backend()
option.strict = True
option.trt_option.enable_fp16 = True
assert_type(option.device, deployrt.Device)
assert_type(option.trt_option.max_batch_size, int)

with deployrt.PPYOLOE("ppyoloe_crn_l_300e_coco", option) as model:
    assert_type(model, deployrt.vision.detection.PPYOLOE)
    assert_type(model.clone(), deployrt.PPYOLOE)
    assert_type(model.labels, tuple[str, ...])
    assert_type(model.report, Report)
    assert_type(model.nms.keep_top_k, int)
    assert_type(model.batch_predict(["a.jpg", "b.jpg"]), list[DetectionResult])
    assert_type(model.stream(["a.jpg", "b.jpg"]), Iterator[DetectionResult])
    result = assert_type(model.predict("street.jpg", conf_threshold=0.5), DetectionResult)

assert_type(result.boxes, list[list[float]])
assert_type(result.scores, list[float])
assert_type(result.class_names, list[str])
assert_type(result.boxes_array, np.ndarray)
assert_type(result.filter(0.5, "person")[0], DetectionResult)
assert_type(deployrt.vis_detection(np.zeros((8, 8, 3), np.uint8), result), np.ndarray)
result.scores = [0.5]

assert_type(deployrt.load("yolov8n.onnx").labels, tuple[str, ...])
assert_type(deployrt.load("yolov8n.onnx").predict("a.jpg"), deployrt.Result)
assert_type(deployrt.load("yolov8n.onnx", task="detect").predict("a.jpg"), DetectionResult)
classifier = assert_type(deployrt.load("yolov8n-cls.onnx", task="classify"), deployrt.Classifier)
assert_type(classifier.predict("a.jpg", topk=5), deployrt.ClassifyResult)
assert_type(deployrt.PaddleClasModel("PPLCNet_x1_0").predict("a.jpg").label_ids, list[int])
assert_type(deployrt.download_model("ppyoloe_crn_l_300e_coco"), str)
assert_type(deployrt.export_model("yolov8n.onnx", "out.onnx"), Export)
assert_type(deployrt.Runtime(option).num_inputs(), int)
assert_type(deployrt.serving.server.SimpleServer(), SimpleServer)
assert_type(deployrt.serving.ServerLimits().max_batch, int)

try:
    deployrt.YOLOv8("yolov8n.onnx")
except deployrt.BackendError as error:
    assert_type(error.reason, str)
