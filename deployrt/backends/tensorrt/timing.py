"""The timing cache, which spares a later build the layers that an earlier one measured."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from deployrt.backends.tensorrt.recipe import Recipe
from deployrt.cache import make_key
from deployrt.errors import OptionError
from deployrt.log import warn_once


def load_timings(recipe: Recipe, config: Any) -> Any:
    """Give the builder our timings and the user's. The result must outlive the build."""
    timings = config.create_timing_cache(b"")
    _add_saved(recipe, config, timings)
    if file := recipe.option.timing_cache_file:
        try:
            data = Path(file).expanduser().read_bytes()
        except OSError as error:
            raise OptionError(f"Cannot read the timing cache {file}: {error.strerror}") from error
        if not _add(data, config, timings):
            warn_once(f"{file} is not a timing cache of TensorRT {recipe.library.version}")
    config.set_timing_cache(timings, True)
    return timings


def save_timings(recipe: Recipe, config: Any, timings: Any) -> None:
    cache, key = recipe.store.cache, _key(recipe)
    with cache.building("timing", key):
        _add_saved(recipe, config, timings)  # Another build may have ended meanwhile.
        label = f"TensorRT {recipe.library.version} on {recipe.gpu}"
        cache.put("timing", key, bytes(timings.serialize()), label)


def _key(recipe: Recipe) -> str:
    return make_key(recipe.library.version, recipe.gpu)


def _add_saved(recipe: Recipe, config: Any, timings: Any) -> None:
    if saved := recipe.store.cache.get("timing", _key(recipe)):
        _add(saved, config, timings)


def _add(data: bytes, config: Any, timings: Any) -> bool:
    more = config.create_timing_cache(data)
    if more is not None:
        # Timings from a similar GPU can cost some speed, but never a right answer. The call
        # reports failure for another card of the same kind although it uses most of them.
        timings.combine(more, True)
    return more is not None
