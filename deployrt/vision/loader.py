"""One way in for every model: the files decide the format and the family."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from deployrt.errors import ModelError, OptionError
from deployrt.formats.folders import model_for, models_in, several_models
from deployrt.option import RuntimeOption
from deployrt.runtime.core import own_copy
from deployrt.vision import families
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.composite_spec import CompositeSpec, Spec
from deployrt.vision.family import Family
from deployrt.vision.group import Group
from deployrt.vision.job_option import ENDLESS, option_for_job
from deployrt.vision.locating import PathOrName, implied_keywords, local_path
from deployrt.vision.sidecar import exported_spec, sidecar_path
from deployrt.vision.tiles.model import tiled
from deployrt.vision.tiles.spec import TiledSpec

if TYPE_CHECKING:
    from deployrt.results.base import Result
    from deployrt.results.keypoints import KeyPointDetectionResult
    from deployrt.results.ocr import OCRResult
    from deployrt.vision.classification.model import Classifier
    from deployrt.vision.detection.model import Detector
    from deployrt.vision.model import Model
    from deployrt.vision.network_model import NetworkModel
    from deployrt.vision.pipeline.spec import ModelSpec
    from deployrt.vision.segmentation.model import Segmenter

_MOST_MEMBERS = 3
_NAMED = Evidence(Rank.KEYWORD, "family= names it")


@overload
def load(
    path_or_name: PathOrName,
    option: RuntimeOption | None = None,
    *,
    task: Literal["detect"],
    family: str | None = None,
    device: str | None = None,
    **keywords: Any,
) -> Detector: ...
@overload
def load(
    path_or_name: PathOrName,
    option: RuntimeOption | None = None,
    *,
    task: Literal["classify"],
    family: str | None = None,
    device: str | None = None,
    **keywords: Any,
) -> Classifier: ...
@overload
def load(
    path_or_name: PathOrName,
    option: RuntimeOption | None = None,
    *,
    task: Literal["ocr"],
    family: str | None = None,
    device: str | None = None,
    **keywords: Any,
) -> Model[OCRResult]: ...
@overload
def load(
    path_or_name: PathOrName,
    option: RuntimeOption | None = None,
    *,
    task: Literal["semantic"],
    family: str | None = None,
    device: str | None = None,
    **keywords: Any,
) -> Segmenter: ...
@overload
def load(
    path_or_name: PathOrName,
    option: RuntimeOption | None = None,
    *,
    task: Literal["keypoints"],
    family: str | None = None,
    device: str | None = None,
    **keywords: Any,
) -> Model[KeyPointDetectionResult]: ...
@overload
def load(
    path_or_name: PathOrName,
    option: RuntimeOption | None = None,
    *,
    task: str | None = None,
    family: str | None = None,
    device: str | None = None,
    **keywords: Any,
) -> Model[Result]: ...
def load(
    path_or_name: PathOrName,
    option: RuntimeOption | None = None,
    *,
    task: str | None = None,
    family: str | None = None,
    device: str | None = None,
    **keywords: Any,
) -> Model[Result]:
    """Load a model's folder, file or archive, or a named model, as the class of its family.

    A path that exists wins over a name. Only a name from ``get_model_list``, or a Hugging Face
    repository written as ``hf://owner/name``, is ever downloaded.

    With ``task``, a model of another task is an error, and type checkers know the result.
    ``family`` names the class. ``keywords`` are those of that class, such as ``labels``.
    ``device`` is "cpu", "gpu", "gpu:N" or "auto", and replaces that of ``option``.
    With ``tile``, a side in pixels, a detector runs on overlapping tiles of each picture.
    """
    if device is not None:
        option = own_copy(option)
        option.device = device
    spec = load_spec(path_or_name, option, task=task, family=family, **keywords)
    return start_model(spec, option)


def start_model(spec: Spec, option: RuntimeOption | None = None) -> Model[Result]:
    """Start a backend for ``spec``, in the class that it names."""
    if not isinstance(spec, CompositeSpec):
        return _start_network(spec, option)
    with ExitStack() as started:
        parts = []
        for part, batch in zip(spec.parts, spec.batches or [1] * len(spec.parts), strict=True):
            own = own_copy(option)
            if isinstance(spec, TiledSpec):  # Every picture is a long job.
                own = option_for_job(part, own, ENDLESS)
            elif batch > 1 and own.trt_option.requested_batch_size is None:
                own.trt_option.max_batch_size = batch
            parts.append(started.enter_context(_start_network(part, own)))
        started.pop_all()
    return spec.model.of_parts(spec, parts)


def _start_network(spec: ModelSpec, option: RuntimeOption | None) -> NetworkModel[Any]:
    return cast("type[NetworkModel[Any]]", model_class(spec)).from_spec(spec, option)


def model_class(spec: Spec) -> type[Model[Any]]:
    if isinstance(spec, CompositeSpec):
        return spec.model
    row = families.find_family(spec.family)
    if row is None or row.model is None:
        raise ModelError(f"{spec.store.source.name} is of an unknown family, {spec.family!r}")
    return row.model


def load_spec(
    path_or_name: PathOrName, option: RuntimeOption | None = None, **keywords: Any
) -> Spec:
    """All that ``load``, whose keywords it takes, finds out before it starts a backend."""
    return identify(path_or_name, option, **keywords)[0]


def identify(
    path_or_name: PathOrName,
    option: RuntimeOption | None = None,
    *,
    task: str | None = None,
    family: str | None = None,
    tile: int | Sequence[int] | None = None,
    tile_overlap: float | None = None,
    **keywords: Any,
) -> tuple[Spec, Evidence]:
    """The spec, and what decided its family."""
    if not isinstance(path_or_name, str | os.PathLike) or not os.fspath(path_or_name):
        raise OptionError(f"Give the model as a path or a name, not as {path_or_name!r:.60}")
    if not isinstance(option, RuntimeOption | None):
        raise OptionError(f"The option must be a RuntimeOption, not {option!r:.60}")
    implied = implied_keywords(path_or_name)
    row = families.check_choice(task, implied.get("family") if family is None else family)
    implied.pop("family", None)
    keywords = implied | {name: value for name, value in keywords.items() if value is not None}
    path = local_path(path_or_name, option)
    models = models_in(path) if path.is_dir() else [path]
    if len(models) > 1:
        spec, evidence = _identify_group(path, models, option, task, row, keywords)
    elif row and row.is_composite:
        raise ModelError(f"{row.name} loads from a folder of its models, but {path} is one model")
    else:
        clues = Clues(model_for(path), option, keywords, pointed_at=path)
        spec, evidence = _identify_one(clues, option, task, row)
    if tile is not None or tile_overlap is not None:
        spec = tiled(spec, tile, tile_overlap)
    return spec, evidence


def _identify_group(
    folder: Path,
    models: list[Path],
    option: RuntimeOption | None,
    task: str | None,
    row: Family | None,
    keywords: dict[str, Any],
) -> tuple[Spec, Evidence]:
    def spec_of(member: Clues, **own: Any) -> ModelSpec:
        return identify(member.name, option, **own)[0].parts[0]

    if len(models) > _MOST_MEMBERS or (row and not row.is_composite):
        raise several_models(folder, models)
    try:
        members = [Clues(model, option) for model in models]
        group = Group(str(folder), members, keywords, families.task_of, spec_of)
        row, evidence = (row, _NAMED) if row else families.choose(group, task)
    except ModelError as error:
        raise several_models(folder, models, f" They do not load together: {error}") from error
    families.check_keywords(row, group)
    return row.describe(group, option, **group.keywords), evidence


def _identify_one(
    clues: Clues, option: RuntimeOption | None, task: str | None, row: Family | None
) -> tuple[Spec, Evidence]:
    if spec := exported_spec(clues, option):
        evidence = Evidence(Rank.SIDECAR, f"{sidecar_path(clues.name).name} says")
        kind = model_class(spec)
        if (row and not issubclass(kind, row.model or ())) or task not in (None, kind.task):
            raise ModelError(
                f"{clues.name} is a {spec.family} model for the task {kind.task!r}, as "
                f"{evidence.reason}. Leave out family= and task=."
            )
        return spec, evidence
    row, evidence = (row, _NAMED) if row else families.choose(clues, task)
    families.check_keywords(row, clues)
    return row.describe(clues, option, **clues.keywords), evidence
