"""Telling exports apart, on files that have only their inputs, outputs and metadata."""

import onnx
import pytest
from support.networks import parse, save

from deployrt import ModelError, OptionError, YOLOv5, YOLOv8
from deployrt.configs.labels import COCO_LABELS
from deployrt.vision.detection.yolo import yolo_spec

IMAGE = "float[1, 3, 640, 640] images"
FREE = "float[N, 3, H, W] images"
PETS = "{0: 'cat', 1: '犬'}"


@pytest.fixture
def export(tmp_path):
    def write(outputs, inputs=IMAGE, operator="Opaque", **metadata):
        proto = parse(f"g ({inputs}) => ({outputs}) {{ }}", **metadata)
        graph = proto.graph
        names = ([value.name for value in side] for side in (graph.input, graph.output))
        graph.node.append(onnx.helper.make_node(operator, *names, domain="custom"))
        proto.opset_import.add(domain="custom", version=1)
        return save(proto, tmp_path / "model.onnx")

    return write


@pytest.mark.parametrize(
    ("inputs", "outputs", "metadata", "layout"),
    [
        (IMAGE, "float[1, 25200, 6] y", {}, "yolov5"),
        (IMAGE, "float[1, 25500, 85] y", {}, "yolov5"),
        (IMAGE, "float[1, 3, 80, 80, 85] raw, float[1, 25200, 85] y", {}, "yolov5"),
        ("float[1, 3, 32, 32] x", "float[1, 63, 85] y", {}, "yolov5"),
        (FREE, "float[N, A, 6] y", {}, "yolov5"),
        (IMAGE, "float[1, 5, 8400] y", {}, "yolov8"),
        (IMAGE, "float[1, 84, 34000] y", {}, "yolov8"),
        ("float[1, 3, 32, 64] x", "float[1, 84, 42] y", {}, "yolov8"),
        ("float16[4, 3, 384, 640] x", "float16[4, 1207, 5040] y", {}, "yolov8"),
        (FREE, "float[N, 6, A] y", {}, "yolov8"),
        (FREE, "float[N, C, A] y", {"task": "detect"}, "yolov8"),
        (IMAGE, "float[1, 300, 6] y", {}, "padded_rows"),
        ("float[1, 3, 320, 320] x", "float[1, 1000, 6] y", {}, "padded_rows"),
        (FREE, "float[N, 300, 6] y", {}, "padded_rows"),
        (FREE, "float[N, K, 6] y", {"end2end": "True"}, "padded_rows"),
        (FREE, "float[N, K, 6] y", {"args": "{'nms': True}"}, "padded_rows"),
        (IMAGE, "float[M, 7] y", {}, "indexed_rows"),
    ],
)
def test_the_layout_is_found(inputs, outputs, metadata, layout, export):
    spec = yolo_spec(export(outputs, inputs, **metadata))
    assert (spec.decoder.layout, spec.decoder.outputs) == (layout, ("y",))
    assert spec.settings.method == ("hard" if layout.startswith("yolo") else "none")


def test_counted_outputs_are_put_in_order(export):
    outputs = "float[1, 9] labels, float[1, 9, 4] boxes, int32[1, 1] count, float[1, 9] scores"
    head = yolo_spec(export(outputs)).decoder
    assert (head.layout, head.outputs) == ("counted", ("count", "boxes", "scores", "labels"))


def test_nms_in_the_graph_tells_rows_from_a_classifier(export):
    assert (
        yolo_spec(export("float[M, 7] y", FREE, "NonMaxSuppression")).decoder.layout
        == "indexed_rows"
    )
    with pytest.raises(ModelError, match="classifier"):
        yolo_spec(export("float[N, 7] y", FREE))


def test_the_class_decides_only_what_the_file_leaves_open(export):
    path = export("float[N, X, Y] y", FREE)
    assert yolo_spec(path, family="YOLOv5").decoder.layout == "yolov5"
    assert yolo_spec(path, family="YOLOv8").decoder.layout == "yolov8"
    with pytest.raises(ModelError, match="load it with YOLOv5 or YOLOv8"):
        yolo_spec(path)


def test_one_box_per_cell_needs_a_class_count(export):
    # YOLOX's undecoded head and a transposed YOLOv8 look the same.
    path = export("float[1, 8400, 85] y")
    with pytest.raises(ModelError, match="num_classes="):
        yolo_spec(path)
    assert yolo_spec(path, num_classes=80).decoder.layout == "yolov5"


@pytest.mark.parametrize(
    ("model", "inputs", "outputs", "metadata", "message"),
    [
        (YOLOv5, IMAGE, "float[1, 84, 8400] y", {}, "Load it with YOLOv8"),
        (YOLOv8, IMAGE, "float[1, 25200, 85] y", {}, "Load it with YOLOv5"),
        (YOLOv8, FREE, "float[N, A, 85] y", {}, "Load it with YOLOv5"),
        (YOLOv8, IMAGE, "float[1, 116, 8400] y, float[1, 32, 160, 160] p", {}, "segmentation"),
        (YOLOv5, IMAGE, "float[1, 25200, 117] y, float[1, 32, 160, 160] p", {}, "segmentation"),
        (YOLOv8, IMAGE, "float[1, 56, 8400] y", {"task": "pose"}, "pose"),
        (YOLOv8, IMAGE, "float[1, 20, 8400] y", {"task": "obb"}, "OBB"),
        (YOLOv5, IMAGE, "float[1, 25200, 16] y", {"names": "['face']"}, "Keypoints"),
        (YOLOv5, IMAGE, "float[1, 1000] y", {}, "classifier"),
        (YOLOv8, IMAGE, "float[1, 300, 6] y", {"head": "RTDETRDecoder"}, "RT-DETR"),
        (YOLOv8, IMAGE, "float[1, 300, 84] y", {}, r"float32 \[1, 300, 84\]"),
        (YOLOv8, FREE, "float[N, 100, 92] logits, float[N, 100, 4] pred_boxes", {}, "DETR"),
        (YOLOv5, IMAGE, "float[1, 3, 80, 80, 85] y", {}, "undecoded"),
        (YOLOv5, f"{IMAGE}, float[1, 2] scale_factor", "float[M, 6] y", {}, "PPYOLOE"),
        (YOLOv8, "float[1, 640, 640, 3] x", "float[1, 84, 8400] y", {}, r"\[N, 3, H, W\]"),
        (YOLOv8, "uint8[1, 3, 640, 640] x", "float[1, 84, 8400] y", {}, "uint8"),
    ],
)
def test_another_model_is_refused(model, inputs, outputs, metadata, message, export):
    with pytest.raises(ModelError, match=rf"model\.onnx.*{message}"):
        model(export(outputs, inputs, **metadata))


def test_keypoints_are_noticed_without_metadata(tmp_path):
    start = f"g ({IMAGE}) => (float[1, 56, 8400] y) {{ part = Relu(images) "
    detector = parse(start + "y = Concat <axis=1> (part, part) }")
    pose = parse(start + "both = Concat <axis=1> (part, part) y = Concat <axis=1> (both, part) }")
    assert yolo_spec(save(detector, tmp_path / "detector.onnx")).family == "YOLOv8"
    with pytest.raises(ModelError, match="seems to be a pose"):
        yolo_spec(save(pose, tmp_path / "pose.onnx"))
    assert yolo_spec(tmp_path / "pose.onnx", num_classes=52).family == "YOLOv8"


@pytest.mark.parametrize("folder", ["picodet_s_trained", "picodet_s_trained_onnx"])
def test_a_paddle_model_is_sent_to_its_classes(folder, shared):
    with pytest.raises(ModelError, match="PicoDet"):
        YOLOv5(shared / "models" / folder)


@pytest.mark.parametrize("names", [PETS, "['cat', '犬']", '{"1": "犬", "0": "cat"}'])
def test_names_come_from_the_file(names, export):
    assert yolo_spec(export("float[1, 6, 8400] y", names=names)).labels == ("cat", "犬")


@pytest.mark.parametrize("names", ["print(1)", "[" * 999, "{5: 'cat'}"])
def test_unreadable_names_are_reported(names, export, caplog):
    assert yolo_spec(export("float[1, 6, 8400] y", names=names)).labels == ()
    assert "class names cannot be read" in caplog.text


def test_labels_can_be_replaced_but_must_fit(export, tmp_path):
    path = export("float[1, 6, 8400] y", names=PETS)
    (tmp_path / "labels.txt").write_text("left\nright\n")
    assert yolo_spec(path, labels=tmp_path / "labels.txt").labels == ("left", "right")
    with pytest.raises(ModelError, match="class count of 2, but labels= gives 1"):
        yolo_spec(path, labels=["one"])
    with pytest.raises(ModelError, match="class count of 2, but num_classes= gives 80"):
        yolo_spec(path, num_classes=80)


def test_eighty_unnamed_classes_are_taken_for_coco(export, caplog):
    assert yolo_spec(export("float[1, 25200, 85] y")).labels == COCO_LABELS
    assert "assuming COCO's" in caplog.text


def test_the_size_comes_from_the_input_then_the_user_then_the_metadata(export):
    def size(path, **overrides):
        return yolo_spec(path, **overrides).preprocessing.geometry(10, 10).canvas

    assert size(export("float[N, 6, A] y", FREE)) == (640, 640)
    path = export("float[N, 6, A] y", FREE, imgsz="[384, 1280]", stride="64")
    assert (size(path), size(path, size=320)) == ((384, 1280), (320, 320))
    with pytest.raises(OptionError, match="multiple of 64"):
        size(path, size=96)
    path = export("float[1, 6, 42] y", "float[1, 3, 32, 64] x", imgsz="[640, 640]")
    assert size(path) == size(path, size=(32, 64)) == (32, 64)
    with pytest.raises(OptionError, match=r"\[32, 64\], not \[640, 640\]"):
        size(path, size=640)
    with pytest.raises(OptionError, match=r"\.wts"):
        size(path, activation="silu")
