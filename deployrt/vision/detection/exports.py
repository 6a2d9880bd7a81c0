"""What the detectors share whose heads are finished in their graphs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from deployrt.errors import ModelError
from deployrt.formats.open import File
from deployrt.formats.rewired import RewiredSource, Rewiring
from deployrt.formats.store import ModelStore
from deployrt.option import RuntimeOption
from deployrt.vision.clues import Clues, listed
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.sidecar import exported_spec


def rewired(clues: Clues, rewiring: Rewiring, option: RuntimeOption | None) -> ModelStore:
    if clues.format == "engine":
        raise ModelError(
            f"{clues.name} has a head that deployrt must rearrange, and an engine cannot be "
            "changed. Load the ONNX file that it was built from, with use_trt_backend()."
        )
    return ModelStore(RewiredSource(clues.source, rewiring), option)


def first_outputs(store: ModelStore, count: int) -> tuple[str, ...]:
    return tuple(output.name for output in store.info.outputs[:count])


def not_of_family(clues: Clues, family: str) -> ModelError:
    return ModelError(
        f"{clues.name} is not an export of {family}: it takes {listed(clues.inputs)}, and gives "
        f"{listed(clues.outputs)}. Use deployrt.load, which picks the class."
    )


def spec_of_file(
    family: str,
    describe: Callable[..., ModelSpec],
    model_file: File,
    option: RuntimeOption | None,
    **keywords: Any,
) -> ModelSpec:
    """``describe``, for a file that may also be an export of ours."""
    clues = Clues(model_file, option, keywords)
    spec = exported_spec(clues, option) or describe(clues, option, **clues.keywords)
    if spec.family != family:
        raise ModelError(f"{clues.name} is a {spec.family} model. Load it with {spec.family}.")
    return spec
