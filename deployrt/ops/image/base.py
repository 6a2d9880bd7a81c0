"""What all preprocessing steps share, and what the ones that resize do."""

from __future__ import annotations

from typing import Any, ClassVar

import cv2
import numpy as np

from deployrt.ops.image.plan import Geometry, Interpolation, Size, Triple

Bounds = tuple[Size, Size] | None  # The smallest and largest size over all images, if there is one.

# In the order of OpenCV's codes, which infer_cfg.yml uses.
INTERPOLATIONS: tuple[Interpolation, ...] = ("nearest", "linear", "cubic", "area", "lanczos")
PILLOW_FILTERS = {"nearest": 0, "lanczos": 1, "linear": 2, "cubic": 3, "box": 4, "hamming": 5}


class Step:
    """One operation on an HWC image. Subclasses are frozen dataclasses."""

    swaps_colours: ClassVar[bool] = False

    def place(self, before: Geometry) -> Geometry:
        """Where the image lies after this step."""
        return before

    def bound(self, before: Bounds) -> Bounds:
        """The sizes that can come out, given those that can go in."""
        return before

    def apply(self, image: np.ndarray) -> np.ndarray:
        """The step itself. It never writes to ``image``."""
        return image

    def _store(self, **checked: Any) -> None:
        vars(self).update(checked)


class Resizing(Step):
    """A step that resamples the whole image."""

    @property
    def interpolation(self) -> Interpolation:
        raise NotImplementedError

    def fit(self, height: int, width: int) -> Geometry:
        """Where an image of this size lands."""
        raise NotImplementedError

    def resize(self, image: np.ndarray) -> np.ndarray:
        """The resampling alone, with no border. Colour order makes no difference to it."""
        height, width = self.fit(*image.shape[:2]).resized
        if (height, width) == image.shape[:2]:
            return image
        code = INTERPOLATIONS.index(self.interpolation)
        return cv2.resize(image, (width, height), interpolation=code)

    def place(self, before: Geometry) -> Geometry:
        content = tuple(
            ((offset + start * resized) / canvas, share * resized / canvas)
            for (start, share), offset, resized, canvas in zip(
                before.content, before.offset, before.resized, before.canvas, strict=True
            )
        )
        return self.fit(*before.canvas)._replace(content=content)

    def apply(self, image: np.ndarray) -> np.ndarray:
        return self.resize(image)


class Bordered(Resizing):
    """A step that resizes, and then puts a border of ``fill`` around the image."""

    fill: Triple

    def apply(self, image: np.ndarray) -> np.ndarray:
        geometry = self.fit(*image.shape[:2])
        return framed(self.resize(image), geometry.offset, geometry.canvas, self.fill)


def resized_by_pillow(image: np.ndarray, size: Size, filter: str) -> np.ndarray:
    from PIL import Image

    def resample(pixels: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(np.ascontiguousarray(pixels))
        return np.asarray(picture.resize((size[1], size[0]), PILLOW_FILTERS[filter]))

    if image.dtype == np.uint8:
        return resample(image)
    return np.dstack([resample(image[..., channel]) for channel in range(3)])


def stretched(source: Size, resized: Size) -> Geometry:
    """The geometry of an image that is resized to fill the canvas."""
    (height, width), (new_height, new_width) = source, resized
    return Geometry(
        resized=resized,
        step=(1 / (new_height / height), 1 / (new_width / width)),  # Rounded as OpenCV does.
        offset=(0, 0),
        padded=resized,
        canvas=resized,
        im_shape=(float(new_height), float(new_width)),
        scale_factor=(new_height / height, new_width / width),
    )


def scaled(source: Size, ratio: float) -> Geometry:
    """The geometry of an image scaled by one ratio. A side that would vanish keeps one pixel."""
    down, across = (ratio if round(side * ratio) else 1 / side for side in source)
    resized = round(source[0] * down), round(source[1] * across)
    return stretched(source, resized)._replace(scale_factor=(down, across))


def centred(geometry: Geometry, canvas: Size) -> Geometry:
    """Put a resized image in the middle of a canvas. An odd pixel goes below or to the right."""
    top, left = (
        (outer - inner) // 2 for outer, inner in zip(canvas, geometry.resized, strict=True)
    )
    return geometry._replace(offset=(top, left), padded=canvas, canvas=canvas)


def framed(image: np.ndarray, offset: Size, canvas: Size, fill: Any) -> np.ndarray:
    """``image`` on a canvas of its own type."""
    result = np.empty((*canvas, 3), image.dtype)
    result[:] = np.rint(fill) if image.dtype == np.uint8 else fill
    (top, left), (height, width) = offset, image.shape[:2]
    result[top : top + height, left : left + width] = image
    return result
