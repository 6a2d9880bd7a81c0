"""A small model of every family. Each maker takes an empty folder and the test data's."""

import numpy as np
import onnx
from support import small_detr
from support.classifiers import tiny_classifier
from support.graphs import parse
from support.ocr import tiny_pipeline, tiny_recognizer, tiny_text_detector
from support.pixel_models import tiny_poser, tiny_segmenter
from support.torch_heads import (
    transformers_classifier,
    with_configs,
    write_classifier,
    write_detr,
    write_yolox,
)
from support.yolo_heads import write_yolo
from support.yolo_tasks import write_rfdetr_seg, write_task

STEPS = "[{type: Resize, target_size: [8, 8], keep_ratio: false}, {type: Permute}]"


def paddle_export(folder, arch, inputs="", image="image", labels="[a, b, c]"):
    """Without its NMS: 48 boxes, and scores for three classes."""
    text = f"""(float[1,3,8,8] {image} {inputs}) => (float[1,48,4] boxes, float[1,3,48] scores) {{
        boxes = Reshape({image}, rows) flat = Reshape({image}, channels)
        some = Slice(flat, start, end, axis) scores = Sigmoid(some) }}"""
    model = parse(text, rows=[1, 48, 4], channels=[1, 3, 64], start=[0], end=[48], axis=[2])
    onnx.save(model, folder / "model.onnx")
    config = f"arch: {arch}\nPreprocess: {STEPS}\nlabel_list: {labels}\n"
    (folder / "infer_cfg.yml").write_text(config)
    return folder


def label_maps(folder, image, output, **metadata):
    text = (
        f"(float[1,3,32,32] {image}) => (float[1,3,32,32] {output}) {{ {output} = Abs({image}) }}"
    )
    model = parse(text)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, folder / "model.onnx")
    return folder


def segformer(folder):
    config = {"architectures": ["SegformerForSemanticSegmentation"], "model_type": "segformer"}
    processor = {"image_processor_type": "SegformerImageProcessor", "size": 32}
    config["id2label"] = dict(enumerate("abc"))
    return with_configs(label_maps(folder, "pixel_values", "logits"), config, processor)


def direction_classifier(folder):
    model = parse(
        """(float[N,3,48,192] x) => (float[N,2] y) {
        gated = HardSigmoid(x) pooled = MaxPool<kernel_shape=[48,192]>(gated)
        flat = Flatten(pooled) logits = MatMul(flat, w) y = Softmax(logits) }""",
        w=np.eye(3, 2, dtype=np.float32),
    )
    model.graph.node[-1].output[0] = model.graph.output[0].name = "softmax_0.tmp_0"
    onnx.save(model, folder / "model.onnx")
    return folder


def recognizer(folder):
    (folder / "keys.txt").write_text("a\nb\nc\n")
    return tiny_recognizer(folder / "rec.onnx")


def detector_and_poser(folder):
    (folder / "people").mkdir()
    paddle_export(folder / "people", "PicoDet", labels="[person, b, c]")
    return tiny_poser(folder / "joints").parent


SAMPLES = {
    "PPYOLOE": lambda folder, _: paddle_export(folder, "YOLO"),
    "PPYOLO": lambda _, shared: shared / "models/ppyolo_dcn_small",
    "YOLOv3": lambda folder, _: paddle_export(folder, "YOLO", ", float[1,2] im_shape"),
    "PicoDet": lambda folder, _: paddle_export(folder, "PicoDet"),
    "PaddleDetectionModel": lambda folder, _: paddle_export(folder, "FCOS"),
    "YOLOv5": lambda folder, _: write_yolo(folder / "m.onnx", "objectness", names="[1, 2, 3]"),
    "YOLOv8": lambda folder, _: write_yolo(folder / "m.onnx", "transposed"),
    "DETR": lambda folder, _: small_detr.write(folder),
    "PaddleClasModel": lambda folder, _: tiny_classifier(folder),
    "YOLOv8Cls": lambda folder, _: write_classifier(folder, "images", "Softmax", task="classify"),
    "RTDETR": lambda folder, _: write_detr(folder / "m.onnx", "rows"),
    "RFDETR": lambda folder, _: write_detr(folder / "m.onnx", "rfdetr"),
    "YOLOX": lambda folder, _: write_yolox(folder / "m.onnx"),
    "TransformersClassifier": lambda folder, _: transformers_classifier(folder),
    "ImageClassifier": lambda folder, _: write_classifier(folder),
    "YOLOv5Cls": lambda folder, _: write_classifier(folder, stride="32", names=str([*"abcdefg"])),
    "ResNet": lambda folder, _: write_classifier(folder),
    "YOLOv5Seg": lambda folder, _: write_task(folder / "m.onnx", "segment", "yolov5"),
    "YOLOv8Seg": lambda folder, _: write_task(folder / "m.onnx", "segment"),
    "YOLOv8Pose": lambda folder, _: write_task(folder / "m.onnx", "pose"),
    "YOLOv8OBB": lambda folder, _: write_task(folder / "m.onnx", "obb"),
    "RFDETRSeg": lambda folder, _: write_rfdetr_seg(folder / "m.onnx"),
    "PaddleSegModel": lambda folder, _: tiny_segmenter(folder),
    "SegFormer": lambda folder, _: segformer(folder),
    "YOLOSemantic": lambda folder, _: label_maps(folder, "images", "output0", task="semantic"),
    "PPTinyPose": lambda folder, _: tiny_poser(folder),
    "PPTinyPosePipeline": lambda folder, _: detector_and_poser(folder),
    "TextDetector": lambda folder, _: tiny_text_detector(folder / "det.onnx"),
    "DirectionClassifier": lambda folder, _: direction_classifier(folder),
    "TextRecognizer": lambda folder, _: recognizer(folder),
    "PPOCR": lambda folder, _: tiny_pipeline(folder),
}
