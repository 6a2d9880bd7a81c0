"""What each runtime accepts, from onnx-tensorrt's operator tables and TensorRT's sources."""

from __future__ import annotations

from dataclasses import dataclass, replace

from deployrt.errors import OptionError

NMS_MODES = ("none", "onnx", "trt-plugin")
BATCHED_NMS, EFFICIENT_NMS = "BatchedNMSDynamic_TRT", "EfficientNMS_TRT"
PLUGINS = {"batched": BATCHED_NMS, "efficient": EFFICIENT_NMS}
DEVICES = ("jetson-nano",)


@dataclass(frozen=True)
class Limits:
    name: str
    max_opset: int | None
    lower_ops: tuple[str, ...]
    missing_ops: frozenset[str] = frozenset()  # Not parsed, and with no replacement.
    plugins: tuple[str, ...] = ()  # The first is the default.
    typed: bool = True  # Whether the graph's types decide the precision, not a builder flag.
    max_top_k: int | None = 3840  # Of the TopK operator.
    batched_top_k: int = 4096  # For each class, in BatchedNMS.
    nms_candidates: int | None = 5000  # For each image, in EfficientNMS and NonMaxSuppression.
    # For each image, in our matrix NMS of ONNX operators, whose memory grows with its square.
    matrix_candidates: int = 3840

    @property
    def is_tensorrt(self) -> bool:
        return self.name.startswith("tensorrt")


_NEVER_PARSED = frozenset().union(
    ("Bernoulli", "BitShift", "Compress", "ConvInteger", "Det", "MatMulInteger", "MaxRoiPool"),
    ("MaxUnpool", "Multinomial", "QLinearConv", "QLinearMatMul", "StringNormalizer", "Unique"),
    ("ConcatFromSequence", "SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceErase"),
    ("SequenceInsert", "SequenceLength", "SequenceMap", "SplitToSequence", "TfIdfVectorizer"),
)
_MISSING_IN_8_5 = _NEVER_PARSED.union(
    ("BlackmanWindow", "DFT", "DynamicQuantizeLinear", "HammingWindow", "HannWindow", "Hardmax"),
    ("IsInf", "MelWeightMatrix", "NegativeLogLikelihoodLoss", "Optional", "OptionalGetElement"),
    ("OptionalHasElement", "STFT", "SoftmaxCrossEntropyLoss"),
)
_MISSING_IN_8_2 = _MISSING_IN_8_5.union(
    ("MeanVarianceNormalization", "NonZero", "OneHot", "RandomNormal", "RandomNormalLike"),
    ("RoiAlign", "Shrink", "Xor"),
)
ADDED_IN_8_2 = frozenset().union(
    ("Einsum", "GatherND", "If", "IsNaN", "NonMaxSuppression", "Round", "Sign"),
    ("Scatter", "ScatterElements", "ScatterND"),
)
_MISSING_IN_10 = _NEVER_PARSED.union(
    ("AffineGrid", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Col2Im", "DFT"),
    ("DynamicQuantizeLinear",),
)
_NOT_IN_EVERY_10 = ("DeformConv", "CastLike", "Gelu", "GroupNormalization", "Mish")

TARGETS = {
    limits.name: limits
    for limits in (
        Limits(
            "tensorrt-8.2",
            max_opset=13,
            lower_ops=("DeformConv", "GridSample", "Mod", "Reciprocal"),
            missing_ops=_MISSING_IN_8_2,
            plugins=(BATCHED_NMS, EFFICIENT_NMS),
            typed=False,
        ),
        Limits(
            "tensorrt-8.5",
            max_opset=17,
            lower_ops=("DeformConv", "CastLike", "LayerNormalization"),
            missing_ops=_MISSING_IN_8_5,
            plugins=(BATCHED_NMS, EFFICIENT_NMS),
            typed=False,
        ),
        Limits("tensorrt-10", 20, _NOT_IN_EVERY_10, _MISSING_IN_10, (EFFICIENT_NMS, BATCHED_NMS)),
        Limits("tensorrt-11", 20, ("DeformConv",), _NEVER_PARSED, (EFFICIENT_NMS,)),
        Limits("onnxruntime", None, ("DeformConv",), max_top_k=None, nms_candidates=None),
    )
}


def find_limits(target: str, device: str | None) -> Limits:
    check_choice("target", target, tuple(TARGETS))
    if device is None:
        return TARGETS[target]
    check_choice("device", device, DEVICES)
    if target != "tensorrt-8.2":
        raise OptionError(f"The Jetson Nano stops at TensorRT 8.2: use that target, not {target}")
    # NVIDIA gives no safe BatchedNMS size for the Nano. 4096 is known to fail; mmdeploy uses 1000.
    return replace(TARGETS[target], batched_top_k=1000, nms_candidates=2000, matrix_candidates=1000)


def find_plugin(limits: Limits, plugin: str | None) -> str:
    if not limits.plugins:
        raise OptionError(f"{limits.name} has no TensorRT plugins. Use the NMS mode onnx or none.")
    if plugin is None:
        return limits.plugins[0]
    check_choice("plugin", plugin, tuple(PLUGINS))
    if PLUGINS[plugin] not in limits.plugins:
        raise OptionError(f"{limits.name} has no {PLUGINS[plugin]}. It has {limits.plugins[0]}.")
    return PLUGINS[plugin]


def check_choice(what: str, given: object, choices: tuple[str, ...]) -> None:
    if given not in choices:
        raise OptionError(f"The {what} must be one of {', '.join(choices)}, not {given!r}")
