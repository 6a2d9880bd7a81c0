"""Makes ``int(im_shape / scale_factor)`` the same on every backend.

YOLOv3 and PP-YOLO recover the image's size that way. The quotient lies within a rounding error of
a whole number, so a backend that divides approximately, as OpenVINO does by multiplying with the
reciprocal, turns 404 into 403 and moves boxes by up to a pixel.
"""

from __future__ import annotations

import math

import onnx_ir as ir

from deployrt.graph.editing import Builder, attribute, is_op

_WHOLE_TYPES = (ir.DataType.INT32, ir.DataType.INT64)


def pin_image_size(model: ir.Model) -> ir.Model:
    """Change the model in place, if it holds that division."""
    for cast in list(model.graph):
        if not is_op(cast, "Cast") or attribute(cast, "to") not in _WHOLE_TYPES:
            continue
        division = cast.inputs[0].producer() if cast.inputs[0] else None
        if division is None or not is_op(division, "Div"):
            continue
        shape, scale = division.inputs
        if shape and scale and (shape.name, scale.name) == ("im_shape", "scale_factor"):
            quotient = _floor_of_quotient(Builder(model, cast), shape, scale, division.outputs[0])
            cast.replace_input_with(0, quotient)
    return model


def _floor_of_quotient(add: Builder, a: ir.Value, b: ir.Value, rough: ir.Value) -> ir.Value:
    """The floor of a / b as IEEE float32 rounds it, from a quotient that is only nearly right."""
    nearest = add("Floor", add("Add", rough, 0.5))
    # a - nearest * b without rounding: b is taken in pieces whose products fit a float32.
    remainder, rest = a, b
    for step in (2.0**-8, 2.0**-17, 2.0**-26):
        piece = add("Mul", add("Floor", add("Mul", rest, 1 / step)), step)
        remainder, rest = add("Sub", remainder, add("Mul", nearest, piece)), add("Sub", rest, piece)
    remainder = add("Sub", remainder, add("Mul", nearest, rest))
    # A quotient still rounds up to nearest from half of the float32 spacing below it.
    below = add("Max", add("Sub", nearest, 0.5), 0.5)
    exponent = add("Floor", add("Mul", add("Log", below), 1 / math.log(2)))
    power = add("Exp", add("Mul", add("Add", exponent, 1.0), math.log(2)))
    half_spacing = add("Mul", add("Floor", add("Add", power, 0.5)), 2.0**-25)
    falls_short = add("Less", add("Add", remainder, add("Mul", half_spacing, b)), 0.0)
    return add("Where", falls_short, add("Sub", nearest, 1.0), nearest)
