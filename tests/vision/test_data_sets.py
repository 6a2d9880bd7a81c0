"""YOLO's and VOC's forms of annotations, and the figures beyond a box's mAP."""

import contextlib
import io
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import deployrt
from deployrt import DetectionResult, InputError
from deployrt.jobs import evaluate_model
from deployrt.results.curves import Curves
from deployrt.results.masks import InstanceMasks
from deployrt.results.yolo_labels import yolo_lines
from deployrt.vision.detection.data_sets import read_data_set
from deployrt.vision.detection.scoring import CocoScorer

pytest.importorskip("pycocotools")

SIZE = (100, 200)
NAMES = ("dog", "cat")
XML = (
    "<annotation><filename>old name.jpg</filename><object><name>cat</name><difficult>0</difficult>"
    "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    "<bndbox><xmin>50</xmin><ymin>25</ymin><xmax>150.0</xmax><ymax>75</ymax></bndbox>"
    "</object></annotation>"
)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """A YOLO set with a cat in one image, and nothing in the other."""
    monkeypatch.chdir(tmp_path)
    for name in ("a.1.png", "b.png"):
        write(f"set/images/val/{name}", "")
    write("set/labels/val/a.1.txt", "0 0.5 0.5 0.5 0.5\n")
    write("set/data.yaml", "path: /elsewhere\nval: images/val\nnames: [cat, dog]\n")


def found(box=(50, 25, 150, 75), **columns):
    result = DetectionResult.from_arrays(np.float32([box]), np.float32([0.8]), np.int32([1]))
    return result.attach(**columns)


def scores(result, annotations="set/data.yaml", images=None):
    scorer = CocoScorer(annotations, NAMES)
    for place, _ in enumerate(scorer.images(Path(images or annotations))):
        scorer.add(result[: 1 - place], SIZE)
    return scorer.finish().metrics


def test_each_form_gives_the_map_of_cocos(shared):
    data = shared / "coco_val50"
    coco = json.loads((data / "annotations" / "instances_val2017.json").read_text())
    images = {one["id"]: one for one in coco["images"][:6]}
    coco["images"] = list(images.values())
    boxes = [one for one in coco["annotations"] if one["image_id"] in images]
    coco["annotations"] = [one for one in boxes if not one["iscrowd"]]
    write("coco.json", json.dumps(coco))
    names = {one["id"]: one["name"] for one in reversed(coco["categories"])}
    write("own/data.yaml", f"val: ../valid/images\nnames: {[*names.values()]}")
    Path("own/valid/images").mkdir(parents=True)
    for key, image in images.items():
        shutil.copy(data / "val2017" / image["file_name"], "own/valid/images")
        lines, objects = [], []
        for one in (one for one in coco["annotations"] if one["image_id"] == key):
            (x, y, w, h), name = one["bbox"], names[one["category_id"]]
            parts = np.divide([x + w / 2, y + h / 2, w, h], [image["width"], image["height"]] * 2)
            lines.append(f"{[*names.values()].index(name)} {' '.join(map(str, parts))}\n")
            corners = f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
            objects.append(f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>")
        stem = Path(image["file_name"]).stem
        write(f"own/valid/labels/{stem}.txt", "".join(lines))
        write(f"xml/{stem}.xml", f"<annotation>{''.join(objects)}</annotation>")
    folder = "own/valid/images"
    forms = [
        (folder, "coco.json"),
        (None, "own/data.yaml"),
        (None, "own/valid/labels"),
        (folder, "xml"),
    ]
    with deployrt.load(shared / "models" / "picodet_s_trained") as model:
        first, *others = (evaluate_model(model, *form).metrics for form in forms)
        at_best = evaluate_model(model, *forms[0], conf_threshold=first["best_f1_conf"])
    assert first["map"] > 0.2
    for name in ("map", "map50", "mar100", "best_f1"):
        assert [one[name] for one in others] == pytest.approx([first[name]] * 3)
    assert at_best.curves.f1[-1] == pytest.approx(first["best_f1"])


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("set/labels/val/a.1.txt", "\r\n0.0\t.5  5e-1 0.5 0.5 # mine\r\n".encode("utf-16")),
        ("set/labels/val/a.1.txt", "0 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75"),
        ("set/labels/val/a.1.txt", "0 0.5 0.5 0.5 0.5 0.3 0.3 2 0 0 0"),
        ("set/labels/val/b.txt", " \n"),
        ("set/labels/val/classes.txt", "cat\n"),
        ("set/labels/val/._a.1.txt", b"\0"),
        ("set/data.yaml", "val: [images\\val]\nnames:\n  0: cat\ndownload: exit 1"),
        ("set/data.yaml", "path: images\nval: ../val.txt\nnames: [cat]"),
    ],
    ids=range(8),
)
def test_yolo_sets_as_tools_write_them(path, text):
    write("set/val.txt", "./images/val/a.1.png\n\nimages/val/b.png")
    write(path, text)
    assert scores(found())["map"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("set/labels/val/b.txt", "0 100 50 20 20", r"b\.txt, line 1.*not pixels"),
        ("set/labels/val/b.txt", "\n0 0,5 0,5 0,1 0,1", "line 2.*decimal points"),
        ("set/labels/val/b.txt", "2 0.5 0.5 0.1 0.1", "class 2 is not among the 2"),
        ("set/labels/val/b.txt", "0 0.5 0.5 0.1 0.1 0.9", "5 coordinates"),
        ("set/labels/val/b.txt", "0 0.5 nan 0.1 0.1", "from 0 to 1"),
        ("set/labels/val/c.txt", "", r"no image of their name.*c\.txt"),
        ("set/data.yaml", "val: gone", "are not at"),
        ("set/data.yaml", "names: [cat]", "no val"),
        ("set/data.yaml", "val: [", "not valid YAML"),
    ],
)
def test_a_bad_yolo_set_names_the_cause(path, text, cause):
    write(path, text)
    with pytest.raises(InputError, match=cause):
        scores(found())


def test_labels_with_no_names_have_the_models_ids(caplog):
    assert scores(found(), "set/labels/val")["map"] == pytest.approx(1)
    Path("set/data.yaml").unlink()
    assert scores(found(), "set/labels/val", "set/images/val")["map"] == 0
    assert "taken for the model's" in caplog.text


def test_voc(caplog):
    write("voc/JPEGImages/a.jpg", ""), write("voc/JPEGImages/b.jpg", "")
    write("voc/Annotations/a.xml", XML), write("voc/ImageSets/Main/val.txt", "a\n")
    for form in ("voc", "voc/Annotations", "voc/Annotations/a.xml", "voc/ImageSets/Main/val.txt"):
        assert scores(found(), form)["map"] == pytest.approx(1)
    write("voc/Annotations/b.xml", XML.replace("<difficult>0", "<difficult>1"))
    assert scores(found(), "voc")["map"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (XML[:-3], "not valid XML"),
        (XML.replace("150.0", "150,0"), "<xmax> is '150,0'"),
        (XML.replace("150.0", "10"), "ends before it starts"),
        ("<annotations/>", "not a VOC annotation"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotation/>', "entities"),
    ],
    ids=range(5),
)
def test_bad_voc_names_the_file_and_the_cause(text, cause):
    write("voc/a.jpg", ""), write("voc/a.xml", text)
    with pytest.raises(InputError, match=rf"a\.xml.*{cause}"):
        read_data_set(Path("voc"), None, NAMES)


def test_mask_map_is_pycocotools_own(shared):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    data = shared / "coco_val50"
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(data / "annotations" / "instances_val2017.json")
    ids, rows = [*coco.cats], []
    scorer = CocoScorer(
        data / "annotations" / "instances_val2017.json", [coco.cats[n]["name"] for n in ids]
    )
    scorer.images(data / "val2017")
    scorer, images = scorer.only(range(4)), [*coco.imgs.values()][:4]
    for image in images:  # The truth, moved by two pixels.
        true, size = coco.imgToAnns[image["id"]], (image["height"], image["width"])
        masks = InstanceMasks([coco.annToMask(one) for one in true], [(2, 1)] * len(true), size)
        values = np.linspace(0.9, 0.1, len(true), dtype=np.float32)
        labels = np.int32([ids.index(one["category_id"]) for one in true])
        result = DetectionResult.from_arrays(np.zeros((len(true), 4), np.float32), values, labels)
        scorer.add(result.attach(masks=masks), size)
        for one, runs, score in zip(true, masks.run_lengths(), values.tolist(), strict=True):
            keys = {key: one[key] for key in ("image_id", "category_id")}
            rows.append(keys | {"segmentation": runs, "score": score})
    with contextlib.redirect_stdout(io.StringIO()):
        theirs = COCOeval(coco, coco.loadRes(rows), "segm")
        theirs.params.imgIds = [image["id"] for image in images]
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    ours = scorer.finish().metrics
    assert 0.2 < ours["mask_map"] < 0.95 and ours["map"] == 0
    assert [ours["mask_map"], ours["mask_map_small"]] == pytest.approx(theirs.stats[[0, 3]])


def test_keypoint_map_worked_out_by_hand():
    write("set/labels/val/a.1.txt", "0 0.5 0.5 0.5 0.5 0.3 0.3 2 0 0 0")
    # With two joints sigma is 0.5, so OKS = exp(-d² / (2 * 0.53 * 5000)): 0.74 for 40 pixels.
    joints = np.float32([[[100, 30, 1], [9, 9, 1]]])
    assert scores(found(keypoints=joints))["keypoint_map"] == pytest.approx(0.5)
    with pytest.raises(InputError, match="2 joints, and the model finds 1"):
        scores(found(keypoints=joints[:, :1]))


def test_rotated_boxes_are_scored_by_their_own_overlap():
    rising, falling = [50, 65, 140, 25, 150, 35, 60, 75], [50, 35, 60, 25, 150, 65, 140, 75]
    truth = found(rotated_boxes=np.float32([rising]))
    write("set/labels/val/a.1.txt", "0" + yolo_lines(truth, SIZE)[1:])
    assert scores(truth)["rotated_map"] == pytest.approx(1)
    crossed = scores(found(rotated_boxes=np.float32([falling])))
    assert (crossed["map"], crossed["rotated_map"]) == pytest.approx((1, 0))


def test_shapes_that_the_truth_lacks_are_not_scored(caplog):
    metrics = scores(found(masks=InstanceMasks([np.ones((2, 2), bool)], [(0, 0)], SIZE)))
    assert "mask_map" not in metrics and "no mask mAP" in caplog.text


def test_the_best_threshold_worked_out_by_hand():
    values = np.float32([0.9, 0.8, 0.7512, 0.7507, 0.7507, 0.7507]).astype(float)
    curves = Curves.of({"cat": np.linspace(1, 0, 101)}, values, np.bool_([1, 0, 1, 1, 0, 0]), 3)
    assert [*curves.best().values()] == pytest.approx([2 / 3, 0.751, 2 / 3, 2 / 3])
    assert cv2.imread(str(curves.save("curves.png"))).std() > 10
    nothing = Curves.of({}, values[:0], np.bool_([]), 3)
    assert nothing.best()["best_f1"] is None and nothing.plot().any()
