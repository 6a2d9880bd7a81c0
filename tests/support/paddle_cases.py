"""Small Paddle programs, one for each operator and attribute that matters."""

import numpy as np
from support.paddle_case import FORMATS, IMAGE, Case, any_size, case, f, raw, size_of, weight
from support.paddle_task_cases import TASK_OPERATORS

__all__ = ["CASES", "CUT_DETECTORS", "FORMATS", "OPERATORS"]

ANCHORS = [10, 13, 16, 30, 33, 23]


def through_int8(p, x):
    block, ranges = p.static.default_main_program().current_block(), weight(p, 1)
    others = {"Scale": ranges, "ZeroPoint": p.zeros([1])}
    for kind in ("quantize_linear", "dequantize_linear"):
        out = block.create_var(dtype=x.dtype)
        attributes = {"quant_axis": -1, "bit_length": 8, "is_test": True}
        block.append_op(type=kind, inputs={"X": x, **others}, outputs={"Y": out}, attrs=attributes)
        x = out
    return x


def fake_op(p, kind, inputs, extra=None, **attributes):
    block = p.static.default_main_program().current_block()
    made = {slot: block.create_var(dtype="float32") for slot in ("Out", extra) if slot}
    block.append_op(type=kind, inputs=inputs, outputs=made, attrs=attributes)
    return made["Out"]


def frozen_int8(per_channel):
    """PaddleSlim's default form: a layer of whole numbers, whose result is scaled."""

    def build(p, x):
        reach, filters = p.full([1], 3.0), np.arange(-108, 108, dtype="f").reshape(6, 4, 3, 3)
        given = {"X": p.clip(x, -3, 3), "InScale": reach}
        levels = fake_op(p, "fake_quantize_range_abs_max", given, "OutScale", is_test=True)
        start = p.nn.initializer.Assign(filters)
        held = p.static.create_parameter(filters.shape, "float32", default_initializer=start)
        total = f(p).conv2d(levels, held)
        if per_channel:
            given = {"X": total, "Scales": [weight(p, 6), reach]}
            return fake_op(p, "fake_channel_wise_dequantize_max_abs", given, quant_bits=[8, 8])
        return fake_op(p, "fake_dequantize_max_abs", {"X": total, "Scale": reach}, max_range=9e3)

    return case(build, formats=("pdmodel",))


def trained_int8(p, x):
    """What quantisation-aware training exports."""
    given = {"X": p.abs(x), "InScale": weight(p, 1)}
    kind = "fake_quantize_dequantize_moving_average_abs_max"
    x = fake_op(p, kind, given, "OutScale", is_test=True)
    for kind, size in (("channel_wise_quantize", (6, 4, 3, 3)), ("quantize", (2, 6, 1, 1))):
        filters = fake_op(p, f"fake_{kind}_dequantize_abs_max", {"X": weight(p, *size)}, "OutScale")
        x = f(p).conv2d(x, filters)
    return x


def conv(*kernel, **settings):
    return lambda p, x: f(p).conv2d(x, weight(p, *kernel), **settings)


def deform(mask, groups=1, deformable_groups=1, size=(9, 11), **settings):
    def build(p, x, offset, mask=None):
        kernel = weight(p, 6, 4 // groups, 3, 3)
        return p.vision.ops.deform_conv2d(
            x, offset, kernel, mask=mask, groups=groups, deformable_groups=deformable_groups,
            **settings,
        )  # fmt: skip

    others = {"offset": (2, 18 * deformable_groups, *size)}
    return case(build, **others, **({"mask": (2, 9 * deformable_groups, *size)} if mask else {}))


def batch_norm(channels, **settings):
    def build(p, x):
        return f(p).batch_norm(x, *(weight(p, channels) for _ in range(4)), **settings)

    return build


def resize(**settings):
    return lambda p, x: f(p).interpolate(x, **settings)


def backwards(step):
    """``x[:, ::step]`` as Paddle 2 wrote it."""
    limits = {"starts": [2**31 - 1], "ends": [-1], "strides": [step]}
    return raw("strided_slice", "Input", axes=[1], infer_flags=[1], **limits)


def yolo_box(channels=24, free=(0,), **settings):
    def build(p, x, size):
        return p.vision.ops.yolo_box(x, size, ANCHORS, 3, 0.3, 16, **settings)

    sizes = np.array([[404, 640], [333, 100]], np.int32)
    return case(build, (2, channels, 5, 7), size=sizes, free=free)


def iou_aware_head(p, x, size):
    fields = x.reshape([0, 3, 8, 35])
    joined = p.concat([fields[:, :, :4], fields[:, :, 4:5] * 2, fields[:, :, 5:]], axis=2)
    boxes, scores = p.vision.ops.yolo_box(joined.reshape([0, 24, 5, 7]), size, ANCHORS, 3, 0.1, 8)
    return boxes, scores.transpose([0, 2, 1])


def grid(p, x):
    rows, columns = (p.arange(end=size_of(p, x, axis)) + 1 for axis in (2, 3))
    return x[:, :1, :, :].unsqueeze(-1) + p.stack(p.meshgrid(rows, columns), -1).astype("float32")


OPERATORS = {
    "unary": case(lambda p, x: [p.exp(x), p.floor(x), p.tanh(x), f(p).relu(x), f(p).sigmoid(x)]),
    "positive": case(lambda p, x: [g(p.abs(x) + 0.1) for g in (p.log, p.sqrt, p.reciprocal)]),
    "rectifiers": case(lambda p, x: [f(p).leaky_relu(x, 0.3), f(p).relu6(x * 3)]),
    "swish": case(lambda p, x: [f(p).swish(x), f(p).silu(x), f(p).hardswish(x)]),
    "hard_sigmoid": case(lambda p, x: f(p).hardsigmoid(x, 0.3, 0.4)),
    "softplus": case(lambda p, x: [f(p).softplus(x * 30), f(p).softplus(x, 2, 1), f(p).mish(x)]),
    "softmax": case(lambda p, x: [f(p).softmax(x, axis) for axis in (1, 2, -1)]),
    "dropout": case(
        lambda p, x: [
            f(p).dropout(x, 0.3, training=False, mode=mode)
            for mode in ("upscale_in_train", "downscale_in_infer")
        ]
    ),
    "binary": case(lambda p, x, y: [x + y, y - x, x * y, x / y], y=(2, 1, 9, 1)),
    "extremes": case(lambda p, x, y: [p.maximum(x, y), p.minimum(y, x)], y=(2, 4, 1, 1)),
    "powers": case(lambda p, x: [p.pow(p.abs(x), 0.6), p.pow(p.abs(x), weight(p, 11)), 1 / x]),
    "binary_axis": raw("elementwise_add", extra={"Y": (4, 9)}, axis=1),
    "scale": case(lambda p, x: [p.scale(x, 2, 3), p.scale(x, 2, 3, False), -x]),
    "scale_by_tensor": case(lambda p, x: p.scale(x, weight(p, 1), 1)),
    "clip": case(lambda p, x: [p.clip(x, -1, 0.5), p.clip(x, 0), p.clip(x, max=weight(p, 1))]),
    "cast": case(lambda p, x: [(x * 9).astype("int32"), (x * 9).astype("int64") * 2]),
    "matmul": case(lambda p, x: [p.matmul(x, weight(p, 11)), p.matmul(x, x, True, False)]),
    "matmul_turned": case(lambda p, x: p.matmul(x, weight(p, 5, 11), transpose_y=True)),
    "matmul_old": raw("matmul", extra={"Y": (5, 11)}, transpose_Y=True, alpha=0.5),
    "int8": case(through_int8, formats=("pdmodel",)),
    "int8_frozen": frozen_int8(per_channel=False),
    "int8_frozen_by_channel": frozen_int8(per_channel=True),
    "int8_trained": case(trained_int8, formats=("pdmodel",)),
    "reduce": case(lambda p, x: [x.mean([2, 3], True), x.sum(-1), x.max(1), x.min([1, -1], True)]),
    "reduce_all": case(lambda p, x: x - x.mean() + x.sum(keepdim=True)),
    "conv": case(conv(6, 4, 3, 2, stride=(2, 1), padding=(1, 2), dilation=(1, 2))),
    "conv_uneven": case(conv(6, 2, 3, 3, padding=[1, 0, 2, 3], groups=2)),
    "conv_same": case(conv(6, 4, 4, 3, padding="SAME", stride=2)),
    "conv_same_any_size": any_size(conv(6, 4, 4, 3, padding="SAME", stride=2)),
    "conv_valid": case(conv(6, 4, 3, 3, padding="VALID")),
    "conv_nhwc": case(conv(6, 11, 3, 3, padding=1, data_format="NHWC")),
    "conv_depthwise": case(lambda p, x: p.nn.Conv2D(4, 8, 3, groups=4)(x)),
    "deform": deform(True, padding=1),
    "deform_v1": deform(False, padding=2, dilation=2),
    "deform_groups": deform(True, 2, 2, (5, 5), stride=2, padding=(1, 0)),
    "batch_norm": case(batch_norm(4, epsilon=1e-3)),
    "batch_norm_nhwc": case(batch_norm(11, data_format="NHWC")),
    "max_pool": case(lambda p, x: f(p).max_pool2d(x, (3, 2), (2, 1), (1, 0))),
    "max_pool_ceil": case(lambda p, x: f(p).max_pool2d(x, 2, 2, ceil_mode=True)),
    "max_pool_same": case(lambda p, x: f(p).max_pool2d(x, 2, 1, "SAME")),
    "max_pool_nhwc": case(lambda p, x: f(p).max_pool2d(x, 2, data_format="NHWC")),
    "avg_pool": case(
        lambda p, x: [f(p).avg_pool2d(x, 3, 2, 1, exclusive=e) for e in (False, True)]
    ),
    "avg_pool_ceil": case(lambda p, x: f(p).avg_pool2d(x, 2, 2, ceil_mode=True)),
    "avg_pool_ceil_any_size": any_size(lambda p, x: f(p).avg_pool2d(x, 2, 2, ceil_mode=True)),
    "adaptive_pool": case(lambda p, x: [f(p).adaptive_avg_pool2d(x, n) for n in (1, (3, 1))]),
    "global_pool": raw("pool2d", pooling_type="max", ksize=[2, 2], global_pooling=True),
    "nearest": any_size(resize(scale_factor=2)),
    "nearest_fraction": case(resize(scale_factor=[1.5, 0.75])),
    "nearest_size": any_size(resize(size=[13, 7])),
    "nearest_like": any_size(lambda p, x: f(p).interpolate(x[:, :, :4, :5], p.shape(x)[2:])),
    "nearest_nhwc": case(resize(scale_factor=2, data_format="NHWC")),
    "nearest_aligned": raw("nearest_interp_v2", interp_method="nearest", out_h=14, out_w=18),
    "bilinear": case(resize(size=[13, 7], mode="bilinear")),
    "bilinear_fraction": case(resize(scale_factor=1.5, mode="bilinear")),
    "bilinear_aligned": case(resize(scale_factor=1.5, mode="bilinear", align_corners=True)),
    "bilinear_mode_1": case(resize(scale_factor=2, mode="bilinear", align_mode=1)),
    "bicubic": case(resize(size=[13, 17], mode="bicubic")),
    "reshape": case(lambda p, x: [x.reshape([0, -1, 11]), x.reshape([-1, 9]).reshape([-1, 4, 99])]),
    "reshape_by_sizes": any_size(
        lambda p, x: x.reshape([size_of(p, x, 0), 2, 2, size_of(p, x, 3), size_of(p, x, 2)])
    ),
    "reshape_by_product": any_size(
        lambda p, x: x.reshape([-1, 4, size_of(p, x, 2) * size_of(p, x, 3)])
    ),
    "flatten": any_size(lambda p, x: [x.flatten(2), x.flatten(0, 1), x.flatten()]),
    "transpose": case(lambda p, x: x.transpose([0, 2, 3, 1]).transpose([1, 0, 3, 2])),
    "squeeze": case(lambda p, x: [x.squeeze([1, 2]), x.squeeze(-1)], (2, 1, 3, 1)),
    "unsqueeze": case(
        lambda p, x: [x.unsqueeze([1, 1]), x.unsqueeze([-1, 0]), x.unsqueeze([3, 1])]
    ),
    "concat": case(lambda p, x, y: [p.concat([x, y, x], -1), p.stack([x, x], 2)], y=(2, 4, 9, 3)),
    "split": case(lambda p, x: [*p.split(x, 2, 1), *p.split(x, [2, -1, 4], -1)]),
    "slice": case(lambda p, x: [x[:, 1:3, -4:], x[:, 2], x[..., -1], x[:, :, :100], x[1:]]),
    "slice_strided": any_size(lambda p, x: [x[:, :, 1::2, ::3], x[:, ::-1], x[..., 8:2:-2]]),
    "slice_by_size": any_size(lambda p, x: p.slice(x, [3], [1], [size_of(p, x, 2)])),
    "flip": case(lambda p, x: [x.flip(-1), x.flip([1, 2])]),
    "expand": case(lambda p, x: [x.expand([3, -1, 4, -1]), x.tile([2, 3])], (2, 1, 5)),
    "expand_by_size": case(lambda p, x: weight(p, 1, 3).expand([size_of(p, x, 0), 2, 3])),
    "tile_wider": case(lambda p, x: x.tile([2, 1, 1, 2]), (2, 1, 5)),
    "fill": any_size(
        lambda p, x: [
            p.full_like(x, 2.5),
            p.full([size_of(p, x, 2), 2], 7, "int64"),
            x + p.ones([11]),
        ]
    ),
    "fill_batch_like": raw(
        "fill_constant_batch_size_like", "Input", shape=[-1, 3], dtype=5, value=1.5
    ),
    "assign": case(lambda p, x: p.assign(x) + p.assign(np.arange(11, dtype=np.float32))),
    "range": case(lambda p, x: x + p.arange(1, 6.5, 0.5, "float32")),
    "meshgrid": any_size(grid),
    "yolo_box": yolo_box(),
    "yolo_box_stretched": yolo_box(clip_bbox=False, scale_x_y=1.2),
    "yolo_box_iou_aware": yolo_box(27, iou_aware=True, iou_aware_factor=0.3),
    "yolo_box_any_size": yolo_box(free=(0, 2, 3)),
    "yolo_box_after_head": case(iou_aware_head, (2, 24, 5, 7), size=np.int32([[40, 64], [33, 10]])),
    **TASK_OPERATORS,
}


def hard_nms(p, boxes, scores, **settings):
    """Paddle has no public function for it. PaddleDetection adds the operator as is done here."""
    settings = {
        "score_threshold": 0.3, "nms_top_k": 20, "keep_top_k": 25, "nms_threshold": 0.4,
        "normalized": True, "nms_eta": 1.0, "background_label": -1, **settings,
    }  # fmt: skip
    if p.framework.in_pir_mode():
        rows, index, counts = p._C_ops.multiclass_nms3(boxes, scores, None, *settings.values())
        return rows, counts, index
    block = p.static.default_main_program().current_block()
    results = [block.create_var(dtype=dtype) for dtype in ("float32", "int32", "int32")]
    outputs = dict(zip(("Out", "NmsRoisNum", "Index"), results, strict=True))
    inputs = {"BBoxes": boxes, "Scores": scores}
    block.append_op(type="multiclass_nms3", inputs=inputs, outputs=outputs, attrs=settings)
    return results


def matrix_nms(p, boxes, scores, **settings):
    return p.vision.ops.matrix_nms(boxes, scores, 0.3, 0.35, 20, 25, return_index=True, **settings)


def for_tensorrt(p, boxes, scores):
    rows, counts, _ = hard_nms(p, boxes, scores, nms_eta=1.1)
    rows = rows.reshape([1, -1, 6])
    return p.gather_nd(rows, p.nonzero(rows[..., 0] != -1)), counts


def for_onnx(p, boxes, scores):
    rows, counts, _ = hard_nms(p, boxes, scores)
    return p.concat([rows, p.assign(np.float32([[0, 0, 0, 0, 1, 1]]))]), counts + 1


def doubled_after_nms(p, boxes, scores):
    rows, counts, _ = hard_nms(p, boxes, scores)
    return rows * 2, counts


def detector(finish, **settings):
    """Sixty-four boxes of three classes from an 8 x 8 image."""

    def build(p, image):
        cells = f(p).sigmoid(image.flatten(2) + weight(p, 1))
        corner = cells[:, :2].transpose([0, 2, 1]) * 8
        return finish(p, p.concat([corner, corner + 5], -1), cells, **settings)

    return Case(build, {"image": (2, 3, 8, 8)})


CUT_DETECTORS = {
    "hard": detector(hard_nms),
    "hard_adaptive": detector(hard_nms, nms_threshold=0.8, nms_eta=0.9, background_label=1),
    "hard_pixels": detector(hard_nms, normalized=False, nms_top_k=-1, keep_top_k=-1),
    "matrix": detector(matrix_nms, background_label=-1),
    "matrix_gaussian": detector(
        matrix_nms, use_gaussian=True, gaussian_sigma=1.5, normalized=False
    ),
    "for_tensorrt": detector(for_tensorrt),
    "beside_another_output": detector(lambda p, b, s: [s.mean(-1), *hard_nms(p, b, s)]),
}


def one_image(build):
    return Case(build, {"image": (1, *IMAGE[1:])}, free=())


def text_line(p, x):
    steps = conv(6, 3, 32, 4, stride=4)(p, x * 0.01).squeeze(2).transpose([0, 2, 1])
    return f(p).softmax(p.nn.LSTM(6, 5)(steps)[0])


OTHERS = {
    "reversed_by_paddle_2": backwards(-1),
    "backwards_by_paddle_2": backwards(-2),
    "text_line": case(text_line, (2, 3, 32, 100)),
    "for_onnx": detector(for_onnx),
    "uncut_nms": detector(doubled_after_nms),
    "for_paddle2onnx": detector(lambda p, b, s: hard_nms(p, b, p.log1p(s * weight(p, 1)))[:2]),
    "for_paddle_alone": case(lambda p, x: p.lgamma(p.abs(x) + weight(p, 1))),
    "one_image": one_image(
        lambda p, x: p.concat([x, p.ones([1, 1, 9, 11])], 1).reshape([1, 5, -1])
    ),
    "one_image_for_good": one_image(lambda p, x: x.squeeze(0) * 2),
}
CASES = OPERATORS | CUT_DETECTORS | OTHERS
