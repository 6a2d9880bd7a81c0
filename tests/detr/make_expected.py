"""Writes expected.json with transformers, torch and timm, none of which the tests need.

PYTHONPATH=tests python tests/detr/make_expected.py
"""

import json
import tempfile
from pathlib import Path

import torch
import transformers
from PIL import Image
from support import small_detr

HERE = Path(__file__).parent
NAME = "facebook/detr-resnet-50"


def rounded(tensor):
    return tensor.double().numpy().round(6).tolist()


def small():
    with tempfile.TemporaryDirectory() as folder:
        model, report = transformers.DetrForObjectDetection.from_pretrained(
            small_detr.write(Path(folder)), output_loading_info=True
        )
        assert not any(report.values()), report
        output = model(torch.from_numpy(small_detr.images()))
    corners = transformers.image_transforms.center_to_corners_format(output.pred_boxes)
    return {"boxes": rounded(corners), "scores": rounded(output.logits.softmax(2)[..., :-1].mT)}


def photo():
    image = Image.open(HERE.parents[1] / "deployrt/hub/photo/coffee.jpg")
    processor = transformers.DetrImageProcessorPil.from_pretrained(NAME)
    model = transformers.DetrForObjectDetection.from_pretrained(NAME)
    output = model(**processor(images=image, return_tensors="pt"))
    (found,) = processor.post_process_object_detection(output, 0.5, [image.size[::-1]])
    return rounded(torch.column_stack([found["labels"], found["scores"], found["boxes"]]))


with torch.no_grad():
    expected = {"transformers": transformers.__version__, "small": small(), "photo": photo()}
(HERE / "expected.json").write_text(json.dumps(expected) + "\n")
