"""What a small Paddle program for a test is made of.

``build`` takes Paddle and the input tensors. Only ``paddle_export`` calls it, in its own process.
"""

from collections.abc import Callable
from dataclasses import dataclass

FORMATS = ("pdmodel", "json")
IMAGE = (2, 4, 9, 11)


@dataclass(frozen=True)
class Case:
    build: Callable
    inputs: dict  # Name to shape, or to an array.
    formats: tuple = FORMATS
    free: tuple = (0,)  # The axes that are declared as unknown.


def case(build, shape=IMAGE, *, formats=FORMATS, free=(0,), **others):
    return Case(build, {"x": shape, **others}, formats, free)


def any_size(build, shape=IMAGE, **others):
    return case(build, shape, free=(0, 2, 3), **others)


def raw(kind, slot="X", extra=None, **attributes):
    """An operator as older versions wrote it, which today's API no longer does."""

    def build(p, x):
        block = p.static.default_main_program().current_block()
        out = block.create_var(dtype=x.dtype)
        inputs = {slot: x, **{name: weight(p, *size) for name, size in (extra or {}).items()}}
        block.append_op(type=kind, inputs=inputs, outputs={"Out": out}, attrs=attributes)
        return out

    return case(build, formats=("pdmodel",))


def weight(p, *shape):
    return p.static.create_parameter(
        shape, "float32", default_initializer=p.nn.initializer.Uniform(0.1, 1)
    )


def f(p):
    return p.nn.functional


def size_of(p, x, axis):
    return p.shape(x)[axis]
