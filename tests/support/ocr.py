"""The trained PP-OCR pipelines of the test data, and tiny networks that stand for their parts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from onnx import helper
from support.tiny_models import save_model

from deployrt.results.ocr_text import edit_distance

LETTERS = "abc"
GREYS = {"": 255, "a": 0, "b": 60, "c": 190}  # What the tiny recogniser reads as what.


def trained_models(shared, scratch, *names):
    """The folder that holds them. DEPLOYRT_TEST_OCR names one that is filled already."""
    folder = Path(os.environ.get("DEPLOYRT_TEST_OCR", scratch))
    subprocess.run([sys.executable, shared / "zoo/ocr/download.py", folder, *names], check=True)
    return folder


def page(shared, name):
    return cv2.imread(str(shared / "zoo/ocr/pages" / name))


def expected_lines(shared, pipeline):
    return json.loads((shared / f"zoo/ocr/{pipeline}.json").read_text("utf-8"))["expected"]


def edits(read, truth):
    return edit_distance("".join(read.split()), "".join(truth.split()))


def assert_matches(result, lines):
    """As PaddleOCR reads the page, but for what other padding does to spaces and scores."""
    assert len(result.text) == len(lines)
    np.testing.assert_allclose(result.boxes, [line["box"] for line in lines], atol=2)
    np.testing.assert_allclose(result.rec_scores, [line["score"] for line in lines], atol=0.15)
    assert (
        sum(edits(read, line["text"]) for read, line in zip(result.text, lines, strict=True)) <= 1
    )


def tiny_recognizer(path, height=48, width="W"):
    """A step is every 8th pixel of the middle row, and its class is the nearest of GREYS.
    Padding is a blank too."""
    levels = np.array([1, *(GREYS[letter] / 127.5 - 1 for letter in LETTERS), 9], np.float32)
    middle = {"starts": [24, 4], "ends": [25, 2**30], "axes": [2, 3], "strides": [1, 8]}
    nodes = [
        helper.make_node("Slice", ["x", *middle], ["cells"]),
        helper.make_node("ReduceMean", ["cells"], ["grey"], axes=[1], keepdims=0),
        helper.make_node("Transpose", ["grey"], ["steps"], perm=[0, 2, 1]),
        helper.make_node("Sub", ["steps", "levels"], ["apart"]),
        helper.make_node("Mul", ["apart", "steps"], ["or_padding"]),
        helper.make_node("Mul", ["apart", "others"], ["plain"]),
        helper.make_node("Mul", ["or_padding", "blank"], ["special"]),
        helper.make_node("Add", ["plain", "special"], ["signed"]),
        helper.make_node("Abs", ["signed"], ["distance"]),
        helper.make_node("Neg", ["distance"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["softmax_0.tmp_0"], axis=2),
    ]
    blank = np.eye(5, dtype=np.float32)[0]
    inputs, outputs = {"x": ["N", 3, height, width]}, {"softmax_0.tmp_0": ["N", "T", 5]}
    weights = {"levels": levels, "blank": 30 * blank, "others": 30 * (1 - blank)}
    weights |= {name: np.int64(numbers) for name, numbers in middle.items()}
    return save_model(path, nodes, inputs, outputs, **weights)


def tiny_line(text):
    """Each letter is 16 columns of its grey, between white ones."""
    greys = [grey for letter in text for grey in (GREYS[letter], GREYS[""])]
    return np.tile(np.repeat(np.uint8(greys), 16)[None, :, None], (48, 1, 3))


def tiny_text_detector(path):
    """Whatever is not white is text."""
    nodes = [
        helper.make_node("ReduceMin", ["x"], ["light"], axes=[1]),
        helper.make_node("Sub", ["white", "light"], ["ink"]),
        helper.make_node("ConvTranspose", ["ink", "gain"], ["logits"]),
        helper.make_node("Sigmoid", ["logits"], ["sigmoid_0.tmp_0"]),
    ]
    weights = {"white": np.float32([1.8]), "gain": np.full((1, 1, 1, 1), 20, np.float32)}
    inputs, outputs = {"x": ["N", 3, "H", "W"]}, {"sigmoid_0.tmp_0": ["N", 1, "H", "W"]}
    return save_model(path, nodes, inputs, outputs, **weights)


def tiny_pipeline(folder):
    tiny_text_detector(folder / "det.onnx")
    tiny_recognizer(folder / "rec.onnx")
    (folder / "keys.txt").write_text("a\nb\nc\n")
    return folder


def tiny_page():
    """Three bars, each of which reads as one letter: c and a side by side, and b below."""
    image = np.full((192, 320, 3), 255, np.uint8)
    image[34:58, 20:120], image[30:54, 180:290], image[120:144, 20:200] = 190, 0, 60
    return image
