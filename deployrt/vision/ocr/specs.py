"""Telling OCR's three networks apart, and describing each."""

from __future__ import annotations

import os
from typing import Any

from deployrt.configs.inference_cls import read_inference_cls
from deployrt.configs.ocr import (
    OcrConfig,
    find_dictionary,
    read_dictionary,
    read_ocr_config,
    split_dictionary,
)
from deployrt.errors import ModelError, OptionError
from deployrt.ops.image import values
from deployrt.ops.image.base import Step
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, Permute, Resize, SwapColours
from deployrt.ops.text.regions import RegionSettings
from deployrt.ops.text.steps import PadLine, ResizeLine, ResizePage
from deployrt.option import RuntimeOption
from deployrt.results.ocr import LINE
from deployrt.vision.clues import Clues, Evidence, Rank, listed
from deployrt.vision.ocr.decoders import (
    DirectionDecoder,
    DirectionSettings,
    RegionDecoder,
    TextDecoder,
    TextSettings,
)
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec

DETECTION, DIRECTION, RECOGNITION = ROLES = "detection", "direction", "recognition"
FAMILY_OF = {
    DETECTION: "TextDetector",
    DIRECTION: "DirectionClassifier",
    RECOGNITION: "TextRecognizer",
}
PAGE_LEVELS = NormalizeImage((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
LINE_LEVELS = NormalizeImage((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
DIRECTION_SIZE, LINE_SIZE = (48, 192), (48, 320)

# To which longer lines are padded. FastDeploy's examples give TensorRT a range up to 2304.
_WIDTHS = (320, 448, 640, 896, 1280, 1728, 2304, 3200)
# Short lines read as they do at 320, in less time. Any narrower, and their scores drift.
_NARROWEST = 224
_PADDLEX_DIRECTION_SIZE = (80, 160)
_POSTPROCESSING = {DETECTION: "DBPostProcess", RECOGNITION: "CTCLabelDecode"}
_OUTPUTS = {DETECTION: "[N, 1, H, W]", DIRECTION: "[N, 2]", RECOGNITION: "[N, T, C]"}
_CONFIGS = "inference.yml", "inference.yaml"


def role_of(clues: Clues) -> str | None:
    """By shapes alone, which is enough among the models of one pipeline."""
    if [len(one.shape) for one in clues.inputs] != [4] or len(clues.outputs) != 1:
        return None
    height, shape = clues.inputs[0].shape[2], clues.outputs[0].shape
    if len(shape) == 4 and shape[1] in (1, -1):
        return DETECTION
    if shape[1:] == (2,):
        return DIRECTION
    return RECOGNITION if len(shape) == 3 and height <= 64 else None


def recognise(role: str, clues: Clues) -> Evidence | None:
    """A lone model needs more than a shape, which those of other tasks share."""
    if role_of(clues) != role:
        return None
    if role == RECOGNITION and "character" in clues.metadata:
        return Evidence(Rank.METADATA, "its metadata holds a dictionary")
    (image,), (output,) = clues.inputs, clues.outputs
    if image.name != "x" or not (".tmp_" in output.name or output.name.startswith("fetch_name_")):
        return None
    if role == DIRECTION:
        return _as_direction_classifier(clues)
    if config := clues.ask(_config):
        return Evidence(Rank.METADATA, f"its {config.path.name} is PaddleOCR's")
    if role == DETECTION and {"ConvTranspose", "Sigmoid"} <= {*clues.tails.operators}:
        return Evidence(Rank.NAMES, "it comes from Paddle, and ends as a DB text detector does")
    if role == RECOGNITION and clues.tails.of(output.name).has("Softmax"):
        return Evidence(Rank.NAMES, "it comes from Paddle, and gives a softmax for each step")
    return None


def _as_direction_classifier(clues: Clues) -> Evidence | None:
    """PaddleClas's classifiers of two classes have the same ends. But they come with a
    configuration, and none of their MobileNets has a maximum for its last pooling."""
    if clues.inputs[0].shape[2:] not in ((-1, -1), DIRECTION_SIZE):
        return None
    if not {"HardSigmoid", "MaxPool"} <= {*clues.tails.operators}:
        return None
    has_config = clues.beside("inference_cls.yaml", "inference_cls.yml", *_CONFIGS)
    rank = Rank.GRAPH if has_config else Rank.METADATA
    return Evidence(rank, "it has the ends and the layers of PP-OCR's direction classifier")


def _config(clues: Clues) -> OcrConfig | None:
    path = clues.beside(*_CONFIGS)
    return read_ocr_config(path) if path else None


def _checked_config(role: str, clues: Clues) -> OcrConfig | None:
    if role_of(clues) != role:
        raise ModelError(
            f"{clues.name} is not a model for text {role}, which takes one image and gives "
            f"{_OUTPUTS[role]}: it takes {listed(clues.inputs)}, and gives {listed(clues.outputs)}"
        )
    config = clues.ask(_config) if role in _POSTPROCESSING else None
    if config is None or config.after["name"] == _POSTPROCESSING[role]:
        return config
    if config.after["name"] in _POSTPROCESSING.values():  # Of another model in the same folder.
        return None
    raise ModelError(
        f"{config.path} asks for {config.after['name']}, which deployrt lacks. For text {role} it "
        f"has {_POSTPROCESSING[role]}."
    )


def _spec(role: str, clues: Clues, steps: tuple[Step, ...], *decoding: Any) -> ModelSpec:
    decoder, settings = decoding
    spec = ModelSpec(FAMILY_OF[role], clues.store, Preprocessing(steps), decoder, settings, (LINE,))
    Inputs(spec).ranges()  # It raises if the steps do not fit the input.
    return spec


def page_steps(resize: Step, levels: Step = PAGE_LEVELS) -> tuple[Step, ...]:
    return resize, SwapColours(), levels, Permute()


def line_steps(height: int, width: int, is_fixed: bool) -> tuple[Step, ...]:
    """``width`` is the least, unless it ``is_fixed``."""
    widths = (width, *(() if is_fixed else (one for one in _WIDTHS if one > width)))
    resize = ResizeLine(height, widths[-1])
    return resize, SwapColours(), LINE_LEVELS, PadLine(widths=widths), Permute()


def describe_detector(
    clues: Clues,
    option: RuntimeOption | None,
    *,
    max_side_len: int | None = None,
    det_db_score_mode: str = "fast",
    use_dilation: bool = False,
) -> ModelSpec:
    config = _checked_config(DETECTION, clues)
    steps, after = (config.steps, config.after) if config else ({}, {})
    fixed = clues.inputs[0].shape[2:]
    if min(fixed) > 0 and max_side_len is not None:
        raise OptionError(f"{clues.name} was exported for the size {list(fixed)} only")
    try:
        levels = steps.get("NormalizeImage", {})
        normalise = NormalizeImage(
            levels.get("mean", PAGE_LEVELS.mean), levels.get("std", PAGE_LEVELS.std)
        )
        usual = ResizePage(steps.get("DetResizeForTest", {}).get("resize_long", 960))
        names = "thresh", "box_thresh", "unclip_ratio"
        numbers = {f"det_db_{name}": after[name] for name in names if name in after}
        RegionSettings(**numbers)
    except OptionError as error:
        raise ModelError(f"{config and config.path}: {error}") from None
    resize: Step = usual if max_side_len is None else ResizePage(max_side_len)
    if min(fixed) > 0:
        resize = Resize((fixed[0], fixed[1]), keep_ratio=False)
    settings = RegionSettings(
        **numbers, det_db_score_mode=det_db_score_mode, use_dilation=use_dilation
    )
    decoder = RegionDecoder((clues.outputs[0].name,))
    return _spec(DETECTION, clues, page_steps(resize, normalise), decoder, settings)


def describe_classifier(clues: Clues, option: RuntimeOption | None) -> ModelSpec:
    _checked_config(DIRECTION, clues)
    height, width = (
        known if known > 0 else usual
        for known, usual in zip(clues.inputs[0].shape[2:], DIRECTION_SIZE, strict=True)
    )
    steps = line_steps(height, width, is_fixed=True)
    # PaddleX's classifiers are PaddleClas's, which stretch an RGB image.
    if (path := clues.beside(*_CONFIGS)) and not clues.ask(_config):
        steps = read_inference_cls(path).preprocessing.steps
    elif (height, width) == _PADDLEX_DIRECTION_SIZE:
        steps = Resize((height, width), keep_ratio=False), PAGE_LEVELS, Permute()
    decoder = DirectionDecoder((clues.outputs[0].name,))
    return _spec(DIRECTION, clues, steps, decoder, DirectionSettings())


def describe_recognizer(
    clues: Clues,
    option: RuntimeOption | None,
    narrowest: int = _NARROWEST,
    *,
    label_path: str | os.PathLike[str] | None = None,
    use_space_char: bool = True,
    line_height: int | None = None,
) -> ModelSpec:
    config = _checked_config(RECOGNITION, clues)
    height, width = clues.inputs[0].shape[2:]
    if line_height is not None:
        height = values.whole("line_height", line_height, 8, 256)
    elif height < 0:
        height = _line_height(clues, config)
    if height < LINE_SIZE[0]:  # Recurrent networks read the padding too.
        narrowest = LINE_SIZE[1]
    steps = line_steps(height, width if width > 0 else narrowest, is_fixed=width > 0)
    characters = _characters(
        clues, config, label_path, values.flag("use_space_char", use_space_char)
    )
    decoder = TextDecoder((clues.outputs[0].name,), characters)
    return _spec(RECOGNITION, clues, steps, decoder, TextSettings())


def _line_height(clues: Clues, config: OcrConfig | None) -> int:
    shape = config and config.steps.get("RecResizeImg", {}).get("image_shape")
    if isinstance(shape, list) and len(shape) == 3:
        return shape[1]
    # Up to v2 the recognisers are recurrent. They run at 48 too, but lose letters.
    return 32 if "LSTM" in clues.tails.operators else LINE_SIZE[0]


def _characters(
    clues: Clues, config: OcrConfig | None, path: str | os.PathLike[str] | None, has_space: bool
) -> tuple[str, ...]:
    classes = clues.outputs[0].shape[2]
    count = classes - 1 - has_space if classes > 0 else None
    entries = None
    misfits: list[str] = []
    if path:
        entries, origin = read_dictionary(path, count), os.fspath(path)
    elif config and config.characters:
        entries, origin = config.characters, str(config.path)
    elif "character" in clues.metadata:
        entries, origin = split_dictionary(clues.metadata["character"], count), "its metadata"
    elif clues.folder and count:
        (entries, misfits), origin = find_dictionary(clues.folder, count), ""
    needed = f"{clues.name} needs a dictionary" + (f" of {count:,} characters" if count else "")
    if entries is None:
        raise ModelError(
            f"{needed}, such as ppocr_keys_v1.txt. Put it beside the model, or pass label_path=."
            + "".join(f" {misfit}." for misfit in misfits[:3])
        )
    if not path and len(entries) == classes - 1:  # What came with the model has no stray line.
        return entries
    if count not in (None, len(entries)):
        lacks_space = has_space and len(entries) == classes - 1
        raise ModelError(
            f"{needed}, but {origin} has {len(entries):,}. Use the one that it was trained with."
            + " If that was without a class for spaces, pass use_space_char=False." * lacks_space
        )
    return (*entries, " ") if has_space else entries
