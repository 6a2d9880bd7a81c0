"""Programs for the operators of OCR, segmentation, transformers and the later detectors.

A case holds several uses, since starting a backend costs more than running it.
"""

import numpy as np
from support.paddle_case import any_size, case, f, raw, size_of, weight

_RANDOM = np.random.default_rng(1)
_LARGE = np.int64([[0, 1, 79, 80, 81, 16383, 16384, 16385, 1310719, 1310720, 4000079, 4000080]])


def places(limit, *shape):
    return _RANDOM.integers(0, limit, shape)


def transposed(p, x, of_known_size=False):
    def conv(*kernel, **settings):
        return f(p).conv2d_transpose(x, weight(p, *kernel), **settings)

    if of_known_size:
        return [
            conv(4, 3, 3, 3, stride=2, padding=1, output_size=[18, 21]),
            conv(4, 3, 4, 3, stride=2, padding="SAME"),
            conv(11, 3, 3, 3, stride=2, data_format="NHWC"),
        ]
    return [
        conv(4, 3, 2, 2, stride=2),
        conv(4, 3, 3, 2, stride=(2, 3), padding=[1, 0, 2, 1], dilation=(1, 2), groups=2),
        conv(4, 3, 3, 3, stride=2, padding=1, output_padding=(1, 0)),
        conv(4, 1, 4, 4, stride=2, padding=1, groups=4),
    ]


def norms(p, x):
    def gains(size):
        return {"weight": weight(p, size), "bias": weight(p, size)}

    return [
        f(p).layer_norm(x, [11], **gains(11), epsilon=1e-3),
        f(p).layer_norm(x, [9, 11], **gains(99)),
        f(p).layer_norm(x, [4, 9, 11]),
        f(p).group_norm(x.transpose([0, 2, 3, 1]), 2, **gains(4), data_format="NHWC"),
        f(p).normalize(x, axis=1),
        *(p.linalg.vector_norm(x, order, 2) for order in (1, 3, float("inf"))),
    ]


def image_norms(p, x):
    gains = {"weight": weight(p, 4), "bias": weight(p, 4)}
    return [f(p).group_norm(x, 2, 1e-2, **gains), f(p).instance_norm(x, **gains)]


def recurrent(kind, **settings):
    def build(p, x):
        steps, states = getattr(p.nn, kind)(6, 5, **settings)(x)
        return [steps, *states] if kind == "LSTM" else [steps, states]

    return build


def adaptive(p, x):
    means = [f(p).adaptive_avg_pool2d(x, bins) for bins in (2, (4, 3), (3, 13))]
    return [*means, *(f(p).adaptive_max_pool2d(x, bins) for bins in (1, (2, 4)))]


def curves(p, x):
    unit, size = p.tanh(x) * 0.9, p.abs(x) + 0.1
    return [
        *(g(x) for g in (p.sin, p.cos, p.atan, p.erf, p.ceil, p.sign, p.square, f(p).softsign)),
        *(g(unit) for g in (p.asin, p.acos, p.tan)),
        *(g(size) for g in (p.rsqrt, p.log2, p.log10)),
        *(f(p).gelu(x, approximate) for approximate in (False, True)),
        *(f(p).elu(x, 0.7), f(p).selu(x), f(p).hardtanh(x, -1, 2), f(p).log_softmax(x, 1)),
        *(f(p).prelu(x, weight(p, size)) for size in (1, 4)),
        f(p).prelu(x, weight(p, 11), "NHWC"),
    ]


def comparisons(p, x, y):
    x, y = p.floor(x), p.floor(y)
    low, high = x < y, x > 0
    return [
        *(x == y, x != y, low, x <= y, high, x >= y),
        *(low & high, low | high, p.logical_xor(low, high), p.logical_not(low)),
        *(p.where(low, x, x * y), p.any(low, 1), p.all(high, [1, 2], True)),
        *(p.tril(x, 1), p.triu(x, -2)),
    ]


def division(p, x, whole):
    small = (x * 9).astype("int32")
    return [whole // 80, whole % 80, whole // 16384, whole % 16384, small // 4, small % -4, x % 1.5]


def ranks(p, x):
    return [
        *(p.argmax(x, 1, dtype="int32"), p.argmax(x, -1, True), p.argmin(x, 2), p.argmax(x)),
        p.argmax(p.clip(x, max=0), 1),  # The first of equals.
        *p.topk(x, 3),
        *p.topk(x, 2, 1, largest=False),
        *p.topk(x, size_of(p, x, 2), 3),
        *(p.argsort(x, 2, descending=True), p.sort(x)),
    ]


def gathers(p, x, some, pairs):
    return [
        *(
            p.gather(x, some[0], 2),
            p.gather(x, some[0].unsqueeze(1), 1),
            p.index_select(x, some[1], -1),
        ),
        *(p.gather_nd(x, pairs), p.index_sample(x[:, 0, 0], some)),
        p.take_along_axis(x[:, :, 0, 0], some, 1, broadcast=False),
        *(f(p).embedding(some, weight(p, 4, 3), padding_idx=1), f(p).one_hot(some, 6)),
        *(*p.unbind(x, 1), *p.unstack(x, -3)),
    ]


def sums(p, x):
    return [
        *(p.add_n([x, x * x, x]), p.prod(x, 1), p.cumsum(x, 2), p.cumsum(x[:, 0, 0])),
        *(p.bmm(x[:, 0], x[:, 1].transpose([0, 2, 1])), p.einsum("nchw,ndhw->ncd", x, x)),
        *(p.numel(x), p.linspace(-1, 1, size_of(p, x, 3).astype("int32")), p.linspace(2, 3, 1)),
        p.expand_as(x[:, :1], x),
    ]


def rolls(p, x):
    return [p.roll(x, (-3, 14), (2, 3)), p.roll(x, 4, 1), p.roll(x, 5)]


def assignments(p, x):
    def assigned(index, value):
        return p.static.setitem(x * 1, index, value)

    return [
        assigned(np.s_[:, 1:3, -4:], 7),
        assigned(np.s_[:, 2, ::2], x[:, 0, :1]),
        assigned(np.s_[:, 0:-4], 7),  # Nothing, as in Swin's last stage.
        assigned(np.s_[..., 0], weight(p, 9)),
    ]


def pads(p, x):
    return [
        *(f(p).pad(x, [1, 2, 3, 0], mode, 1.5) for mode in ("constant", "reflect", "replicate")),
        f(p).pad(x, [1, 0, 0, 2], data_format="NHWC"),
        f(p).pad(x, [0, 0, 1, 0, 0, 2, 3, 1], value=2),
        f(p).pad(x, p.stack([size_of(p, x, 2) % 4] * 4).astype("int32")),
    ]


def shuffles(p, x):
    last = x.transpose([0, 2, 3, 1])
    return [
        *(f(p).pixel_shuffle(x, 2), f(p).pixel_unshuffle(x, 2), f(p).channel_shuffle(x, 2)),
        *(f(p).pixel_shuffle(last, 2, "NHWC"), f(p).pixel_unshuffle(last, 2, "NHWC")),
    ]


def samples(p, x, grid):
    return [
        f(p).grid_sample(x, grid * 0.4, mode, padding, aligned)
        for mode, padding, aligned in (
            ("bilinear", "zeros", False),
            ("bilinear", "border", True),
            ("bilinear", "reflection", False),
            ("nearest", "zeros", True),
        )
    ]


def priors(p, x, image):
    prior_box = p.vision.ops.prior_box
    return [
        *prior_box(x, image, [8.0], aspect_ratios=[2.0], flip=True),
        *prior_box(x, image, [4.0, 9.0], [9.0, 20.0], [1.0, 3.0], clip=True, steps=[3.0, 5.0]),
        *prior_box(x, image, [4.0], [9.0], [2.0], offset=0.2, min_max_aspect_ratios_order=True),
    ]


def lines(p, x):
    def resized(data_format="NCW", **settings):
        return f(p).interpolate(x, mode="linear", data_format=data_format, **settings)

    return [
        resized(size=[16]),
        resized(size=[4], align_corners=True),
        resized(size=[p.shape(x)[0] * 5], align_mode=1),
        resized(scale_factor=1.5),
        resized("NWC", scale_factor=2),
    ]


_SEQUENCE = (2, 7, 6)
TASK_OPERATORS = {
    "conv_transpose": any_size(transposed),
    "conv_transpose_to_size": case(lambda p, x: transposed(p, x, True)),
    "norms": case(norms),
    "image_norms": any_size(image_norms),
    "affine_channel": raw(
        "affine_channel", extra={"Scale": (4,), "Bias": (4,)}, data_layout="NCHW"
    ),
    "lstm": case(recurrent("LSTM", num_layers=2, direction="bidirect"), _SEQUENCE, free=(0, 1)),
    "gru": case(recurrent("GRU", num_layers=2), _SEQUENCE),
    "rnn": case(recurrent("SimpleRNN", activation="relu", direction="bidirect"), _SEQUENCE),
    "adaptive_pool_uneven": case(adaptive),
    "adaptive_pool_any_size": any_size(adaptive),
    "curves": case(curves),
    "comparisons": any_size(comparisons, y=(2, 1, 9, 11)),
    "whole_division": case(division, whole=_LARGE.repeat(2, 0)),
    "ranks": any_size(ranks),
    "gathers": case(gathers, some=places(4, 2, 5), pairs=places(2, 2, 3, 2)),
    "sums": any_size(sums),
    "mul_old": raw("mul", extra={"Y": (99, 5)}, x_num_col_dims=2),
    "roll": case(rolls),
    "roll_any_size": any_size(rolls),
    "set_value": case(assignments),
    "pad": any_size(pads),
    "shuffles": case(shuffles, (2, 8, 4, 6)),
    "grid_sample": case(samples, grid=(2, 5, 3, 2)),
    "linear_interp": case(lines, _SEQUENCE),
    "prior_box": any_size(priors, image=(2, 3, 40, 50)),
}
