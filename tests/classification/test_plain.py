"""Networks that do not say how to prepare an image."""

import numpy as np
import pytest
from support.classifiers import tiny_classifier
from support.tiny_models import option_for

import deployrt
from deployrt.vision import classification

# Green, but for its outer thirds, which are red.
WIDE = np.full((32, 96, 3), (0, 0, 255), np.uint8)
WIDE[:, 32:64] = (0, 255, 0)


@pytest.fixture(scope="module")
def logits(tmp_path_factory):
    return tiny_classifier(tmp_path_factory.mktemp("plain"), None, "Identity") / "model.onnx"


@pytest.mark.parametrize(("name", "best"), [("ResNet", 0), ("YOLOv5Cls", 1)])
def test_resnet_stretches_and_yolov5_takes_the_centre(logits, name, best):
    with getattr(classification, name)(str(logits), "", option_for("onnxruntime")) as model:
        result = model.predict(input_image=WIDE, topk=7)
    assert result.label_ids.index(best) < result.label_ids.index(1 - best)
    assert sum(result.scores) == pytest.approx(1)


def test_mean_and_deviation_are_asked_for_and_used(logits):
    with pytest.raises(deployrt.ModelError, match="Pass mean= and std="):
        deployrt.load(logits)
    with deployrt.load(logits, option_for("onnxruntime"), mean=(0, 0, -2), std=0.5) as model:
        result = model.predict(WIDE, topk=2)
    assert result.label_ids == [2, 5]  # Blue's logit is 4, and cyan's 0.4 * (2 + 4).
    assert np.log(result.scores[0] / result.scores[1]) == pytest.approx(1.6, abs=0.01)
