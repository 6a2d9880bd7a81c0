"""Finding a saved engine that fits a recipe, or building one and saving it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

from deployrt.backends.base import BuildPendingError
from deployrt.backends.tensorrt.engine_file import EngineFile
from deployrt.backends.tensorrt.recipe import Recipe
from deployrt.cache import make_key
from deployrt.errors import BackendError

Loaded = TypeVar("Loaded")


def load_or_build(
    recipe: Recipe, build: Callable[[str], bytes] | None, load: Callable[[bytes], Loaded]
) -> tuple[Loaded, str]:
    """The loaded engine, and where it came from. ``build`` is told why it is needed.

    With no ``build``, a missing engine raises ``BuildPendingError``.
    """
    cache, key = recipe.store.cache, make_key(recipe.facts)
    path = recipe.option.serialize_file
    file = EngineFile(path, recipe.facts) if path else None
    refused: dict[bytes, str] = {}

    def loaded(plan: bytes | None) -> Loaded | None:
        if plan is None or plan in refused:
            return None
        try:
            return load(plan)
        except BackendError as error:
            refused[plan] = error.reason
            return None

    def saved() -> tuple[Loaded, str] | None:
        if file and (engine := loaded(file.read())) is not None:
            return engine, f"engine loaded from {file.path}"
        plan = cache.get("engine", key, recipe.facts)
        if plan is None or (engine := loaded(plan)) is None:
            return None
        if file:
            with file.writing():
                file.write(plan)
        return engine, "engine loaded from the cache"

    if found := saved():
        return found
    if build is None:
        why = next(iter(refused.values()), "") or _why_missing(recipe, key)
        raise BuildPendingError(f"Its engine is being built in the background, because {why}")
    with cache.building("engine", key):
        if found := saved():  # Another process built it while this one waited.
            return found
        with file.writing() if file else nullcontext():
            if file and (engine := loaded(file.read())) is not None:
                return engine, f"engine loaded from {file.path}"
            plan = build(next(iter(refused.values()), "") or _why_missing(recipe, key))
            # Saved before it is loaded, so that running out of memory there loses no work.
            cache.put("engine", key, plan, recipe.store.source.name, recipe.facts)
            if file:
                file.write(plan)
    return load(plan), "engine built"


def _why_missing(recipe: Recipe, key: str) -> str:
    entries = recipe.store.cache.entries("engine")
    if any(entry.path.stem == key for entry in entries):
        return "the saved one is damaged"
    differences = [
        [name for name, value in recipe.facts.items() if entry.facts.get(name) != value]
        for entry in entries
        if entry.label == recipe.store.source.name
    ]
    if not differences:
        return "none is saved for this model"
    fewest = min(differences, key=len)
    return f"the saved one differs in its {', '.join(fewest)}"
