"""``eval`` on YOLO and VOC data sets, whose truth is what ``predict`` found."""

from pathlib import Path

import cv2
import pytest
from support.tiny_models import blotches
from support.yolo_tasks import write_task

pytest.importorskip("pycocotools")

MODEL = ("-m", "model.onnx", "--backend", "onnxruntime", "--iou", "0.5")


def label(cli, task):
    """Makes a data set of two images. Gives their JSON lines."""
    write_task("model.onnx", task, metadata={"names": "{0: 'cat', 1: 'dog', 2: 'potted plant'}"})
    Path("set/images").mkdir(parents=True)
    for seed in range(2):
        cv2.imwrite(f"set/images/{seed}.png", blotches(256, 384, seed))
    words = "--conf", "0.6", "--save-txt", "--no-save", "-o", "set", "--json", "-"
    return cli("predict", "set/images", *MODEL, *words).lines


def metrics(cli, annotations, *words):
    ran = cli("eval", *MODEL, "--annotations", annotations, "--json", *words)
    assert ran.code == 0, ran.err
    return ran.json["metrics"]


@pytest.mark.parametrize(
    ("task", "figure"), [("segment", "mask"), ("pose", "keypoint"), ("obb", "rotated")]
)
def test_saved_shapes_are_found_again_in_their_own_images_only(cli, task, figure):
    label(cli, task)
    own = metrics(cli, "set/labels")[f"{figure}_map50"]
    Path("set/images/0.png").rename("first.png")
    Path("set/images/1.png").rename("set/images/0.png")
    Path("first.png").rename("set/images/1.png")
    assert own > 0.7 > 0.4 > metrics(cli, "set/labels")[f"{figure}_map50"]


def test_each_form_names_the_threshold_that_made_it_and_draws_curves(cli):
    lines = label(cli, "pose")
    Path("set/data.yaml").write_text("val: images\nnames: [cat, dog, pottedplant]\n")
    Path("set/Annotations").mkdir()
    for line in lines:
        objects = "".join(
            "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
            "<ymax>{}</ymax></bndbox></object>".format(one["class"], *one["box"])
            for one in line["detections"]
        )
        name = Path(line["source"]).stem
        Path(f"set/Annotations/{name}.xml").write_text(f"<annotation>{objects}</annotation>")
    for form in ("set/data.yaml", "set/labels", "set/Annotations"):
        figures = metrics(cli, form)
        assert figures["map"] == figures["best_f1"] == pytest.approx(1)
    conf = figures["best_f1_conf"]
    again = cli("predict", "set/images", *MODEL, "--conf", conf, "--no-save", "--json", "-").lines
    assert [one["detections"] for one in again] == [one["detections"] for one in lines]

    ran = cli("eval", *MODEL, "--annotations", "set", "--curves", "new/curves.png")
    assert f"1.000 at --conf {conf}" in ran.out
    assert cv2.imread("new/curves.png").std() > 10
    ran = cli("eval", *MODEL, "--annotations", "set/labels/0.txt")
    assert ran.code == 3 and "give their folder or the data.yaml" in ran.err
