"""Which of a model's engines are saved, and which are worth building."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from deployrt.backends.base import Builds
from deployrt.backends.tensorrt.recipe import Recipe
from deployrt.cache import make_key
from deployrt.formats.engine_record import read_record

# A generous guess at the GPU memory for each value of the inputs, with several batches in flight.
_BYTES_PER_VALUE = 256


class Engines(Builds):
    """Reads only the records of engines. A file that the user names is the only place to look,
    since any other engine would replace it."""

    def __init__(self, recipe_for: Callable[[int], Recipe], gpu_memory: int) -> None:
        self._recipe, self._gpu_memory = cache(recipe_for), gpu_memory
        lone = self._recipe(1)  # Raises if TensorRT cannot take this model.
        if path := lone.option.serialize_file:
            record = read_record(Path(path).expanduser().resolve())
            saved = [record.facts] if record and Path(path).expanduser().is_file() else []
        else:
            saved = [dict(entry.facts) for entry in lone.store.cache.entries("engine")]
        self._sizes = {make_key(facts): _usual_batch(facts.get("shapes", "")) for facts in saved}

    def likely_saved(self) -> set[int]:
        return set(self._sizes.values())

    def is_saved(self, batch: int) -> bool:
        if batch not in self.likely_saved():  # Spares converting the graph, which facts describe.
            return False
        return self._sizes.get(make_key(self._recipe(batch).facts)) == batch

    def suits(self, batch: int) -> bool:
        if self._recipe(1).option.serialize_file:
            return False
        if not all(shapes.is_fixed for shapes in self._recipe(1).profile.values()):
            return False  # Images of different sizes share no batch.
        largest = [shapes.max for shapes in self._recipe(batch).profile.values()]
        fits = _BYTES_PER_VALUE * sum(map(math.prod, largest)) <= self._gpu_memory
        return fits and all(shape[0] == batch for shape in largest)


def _usual_batch(shapes: str) -> int:
    found = re.search(r"usually \[([1-9][0-9]{0,8})", shapes)
    return int(found[1]) if found else 1
