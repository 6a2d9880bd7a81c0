"""The runner's NMS and preprocessing, on the Nano's NumPy and OpenCV, against deployrt's."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from board.bundles import SCRIPTS, run
from support.exports import crowd, given_outputs, kept_rows
from support.nms_cases import BROKEN, LAYOUTS, random_boxes

from deployrt import board
from deployrt.export.bundle_steps import describe_preprocessing
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import (
    Letterbox,
    LetterBoxResize,
    NormalizeImage,
    Pad,
    PadStride,
    Permute,
    Resize,
)
from deployrt.ops.nms import reference
from deployrt.ops.nms.candidates import view_candidates
from deployrt.ops.nms.settings import NmsSettings

CHOICES = {
    "method": ["hard", "hard", "matrix", "matrix", "none"],
    "score_threshold": [0.01, 0.25, 0.0, 0.5, 0.999, -2.0],
    "iou_threshold": [0.5, 0.7, 0.25, 0.1, 0.0, 1.0],
    "nms_top_k": [-1, -1, 1000, 20, 3, 0],
    "keep_top_k": [100, 30, -1, 10, 1, 0],
    "normalized": [True, False],
    "eta": [1.0, 1.0, 0.9],
    "background_label": [-1, 0, 2, 99],
    "multi_label": [True, False],
    "group_by_class": [True, False],
    "post_threshold": [0.0, 0.2, -1.0],
    "gaussian": [True, False],
    "gaussian_sigma": [2.0, 0.5],
}
IMAGENET = NormalizeImage((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
STEPS = [
    *((Resize((64, 96), False, method), IMAGENET, Permute()) for method in (0, 1, 2, 3)),
    (Resize((64, 96), True, 2), Pad((96, 96)), IMAGENET, Permute()),
    (Resize((60, 60), True), IMAGENET, Pad((60, 62), (1, 2, 3)), PadStride(32), Permute()),
    (Resize((60, 60), True), IMAGENET, PadStride(64)),
    (Letterbox((64, 96)), NormalizeImage(), Permute()),
    (Letterbox((90, 90), (1, 2, 3), scale_up=False), NormalizeImage(), PadStride(32), Permute()),
    (LetterBoxResize((64, 96)), NormalizeImage(is_scale=False, norm_type="none"), Permute()),
]
SIZES = [(101, 203), (211, 97), (64, 96), (64, 41), (23, 96), (1, 700), (1, 1)]


@pytest.fixture
def replay(stock_python, tmp_path):
    def replay(cases):
        arrays = {}
        for case in cases:
            named = {str(len(arrays) + index): one for index, one in enumerate(case["arrays"])}
            arrays |= named
            case["arrays"] = list(named)
        (tmp_path / "cases.json").write_text(json.dumps(cases))
        np.savez(tmp_path / "in.npz", **arrays)
        files = Path(board.__file__).parent, "cases.json", "in.npz", "out.npz"
        done = run(stock_python, SCRIPTS / "replay.py", *files, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        with np.load(tmp_path / "out.npz") as results:
            return dict(results)

    return replay


def nms_case(seed):
    """With the ties, copies and broken boxes on which implementations disagree."""
    pick, numbers = random.Random(seed).choice, np.random.default_rng(seed)
    settings = NmsSettings(**{name: pick(values) for name, values in CHOICES.items()})
    layout, anchors, is_coarse = pick(LAYOUTS), pick([150, 70, 33, 1]), pick([True, False])
    boxes = random_boxes(numbers, anchors, is_coarse)
    scores = numbers.random((anchors, pick([2, 4, 6])), np.float32)
    scores = np.round(scores * 4) / 4 if is_coarse else scores
    spoiled = numbers.random(boxes.shape) < pick([0, 0.05])
    boxes[spoiled] = numbers.choice(BROKEN, spoiled.sum())
    table = np.hstack([boxes, scores])
    outputs = {"boxes_scores": [boxes, scores.T], "yolov8": [table.T]}.get(layout, [table])
    return layout, outputs, settings


def test_nms_is_equal_to_the_last_bit(replay):
    cases = [nms_case(seed) for seed in range(500)]
    results = replay([{"layout": c[0], "arrays": c[1], "nms": c[2].to_json()} for c in cases])
    assert sum(len(rows) > 5 for rows in results.values()) > 100
    for seed, (layout, outputs, settings) in enumerate(cases):
        kept = reference.nms(view_candidates(layout, [one[None] for one in outputs], 0), settings)
        np.testing.assert_array_equal(results[str(seed)], kept_rows(kept), f"{seed} {settings}")


def test_preprocessing_is_equal(replay):
    spec, numbers = given_outputs("boxes_scores", crowd(1, 3, 9)), np.random.default_rng(0)
    images = [numbers.integers(0, 256, (*size, 3), np.uint8) for size in SIZES]
    pairs = [(Preprocessing(steps), image) for steps in STEPS for image in images]
    described = [describe_preprocessing(replace(spec, preprocessing=ours)) for ours, _ in pairs]
    results = replay(
        [
            {"preprocessing": settings._asdict(), "arrays": [images[0], image]}
            for settings, (_, image) in zip(described, pairs, strict=True)
        ]
    )
    for number, (ours, image) in enumerate(pairs):
        place, case = ours.geometry(*image.shape[:2]), f"{ours} {image.shape}"
        wanted = [place.im_shape, place.scale_factor, place.offset]
        np.testing.assert_array_equal(results[f"{number} place"], wanted, case)
        errors = np.abs(results[str(number)] - ours.reference(image))
        if ours.steps[0].interpolation == "cubic":  # Sums that end in a half may round either way.
            assert errors.max() < 1.01 / 255 / min(IMAGENET.std), case
            # A strip one pixel high is resized with rounded weights on a PC too.
            assert np.count_nonzero(errors) < errors.size / 1000 or len(image) == 1, case
        else:
            assert not errors.any(), case
