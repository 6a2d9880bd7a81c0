"""RF-DETR, as Roboflow's rfdetr package exports it."""

from __future__ import annotations

from collections.abc import Sequence

from deployrt.configs.labels import Labels, given_labels
from deployrt.configs.transformers import IMAGENET_MEAN, IMAGENET_STD
from deployrt.formats.open import File
from deployrt.formats.rewired import Head, Rewiring
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, Permute, Resize, ToFloat
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import RuntimeOption
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.exports import first_outputs, not_of_family, rewired, spec_of_file
from deployrt.vision.detection.model import Detector
from deployrt.vision.keywords import class_names, input_size
from deployrt.vision.pipeline.spec import ModelSpec

_USUAL_QUERIES = 300


def has_its_outputs(clues: Clues) -> bool:
    """MMDeploy's exports have the same two names, but ``labels`` holds ids there."""
    ranks = {one.name: len(one.shape) for one in clues.outputs}
    takes_an_image = [len(one.shape) for one in clues.inputs] == [4]
    return takes_an_image and ranks.get("dets") == ranks.get("labels") == 3


def recognise(clues: Clues) -> Evidence | None:
    if len(clues.outputs) == 2 and has_its_outputs(clues):
        return Evidence(Rank.NAMES, "it gives dets, and a table of logits named labels")
    return None


def describe(
    clues: Clues,
    option: RuntimeOption | None,
    *,
    size: int | Sequence[int] | None = None,
    labels: Labels | None = None,
) -> ModelSpec:
    if not has_its_outputs(clues):
        raise not_of_family(clues, "RF-DETR")
    store = rewired(clues, Rewiring(head=Head("queries", ("labels", "dets"))), option)
    _, classes, queries = store.info.outputs[1].shape
    if labels is not None and len(names := given_labels(labels)) == classes - 1:
        labels = (*names, "N/A")  # Training adds a column that no class uses.
    stretch = Resize(input_size(clues, size), keep_ratio=False)
    return ModelSpec(
        "RFDETR",
        store,
        Preprocessing((ToFloat(), stretch, NormalizeImage(IMAGENET_MEAN, IMAGENET_STD), Permute())),
        BoxDecoder("boxes_scores", first_outputs(store, 2), space="unit", clip=True),
        NmsSettings("none", 0.5, keep_top_k=queries if queries > 0 else _USUAL_QUERIES),
        class_names(clues, labels, classes),
    )


class RFDETR(Detector):
    """RF-DETR. With COCO's weights, label ids are COCO's category ids, so 1 is a person.

    ``size`` is a side or (height, width), for dynamic exports. ``labels`` is a list of names or a
    file of them.
    """

    def __init__(
        self,
        model_file: File,
        runtime_option: RuntimeOption | None = None,
        *,
        size: int | Sequence[int] | None = None,
        labels: Labels | None = None,
    ) -> None:
        option = runtime_option
        spec = spec_of_file("RFDETR", describe, model_file, option, size=size, labels=labels)
        super().__init__(spec, option)
