"""The table of model families, and choosing the one that a file belongs to."""

from __future__ import annotations

from functools import partial

from deployrt.errors import ModelError, OptionError
from deployrt.vision import refusals
from deployrt.vision.classification import families as classification
from deployrt.vision.clues import Clues, Evidence
from deployrt.vision.detection import paddle_families, torch_families, yolo, yolo_families
from deployrt.vision.family import Family
from deployrt.vision.group import Group
from deployrt.vision.keypointdetection import families as keypointdetection
from deployrt.vision.ocr import families as ocr
from deployrt.vision.segmentation import families as segmentation

FAMILIES = (
    *paddle_families.FAMILIES,
    *yolo_families.FAMILIES,
    *torch_families.FAMILIES,
    *classification.FAMILIES,
    *segmentation.FAMILIES,
    *keypointdetection.FAMILIES,
    *ocr.FAMILIES,
    Family("a model that deployrt lacks", None, refusals.recognise, refusals.describe),
    Family("an unknown network", None, yolo.recognise_nothing, partial(yolo.describe, None)),
)


def find_family(name: str) -> Family | None:
    return next((row for row in FAMILIES if row.model and row.name.lower() == name.lower()), None)


def check_choice(task: object, family: object) -> Family | None:
    """The row that ``family`` names, after checking both arguments."""
    rows = [(row.name, row.model.task) for row in FAMILIES if row.model]
    tasks = list(dict.fromkeys(its_task for _, its_task in rows))
    if task is not None and task not in tasks:
        raise OptionError(f"task must be one of {', '.join(tasks)}, not {task!r:.60}")
    if family is None:
        return None
    row = find_family(family) if isinstance(family, str) else None
    if row is None or not _serves(row, task):
        names = ", ".join(name for name, its_task in rows if task in (None, its_task))
        raise OptionError(f"family must be one of {names}, not {family!r:.60}")
    return row


def choose(clues: Clues | Group, task: str | None = None) -> tuple[Family, Evidence]:
    """The row with the best evidence. ``task`` only breaks a tie."""
    rows = (row for row in FAMILIES if row.is_composite == isinstance(clues, Group))
    claims = [(row, evidence) for row in rows if (evidence := row.recognise(clues))]
    if not claims:  # Some row claims every lone file.
        raise ModelError("they make no pipeline that deployrt knows")
    top = max(evidence.rank for _, evidence in claims)
    best = [claim for claim in claims if claim[1].rank == top]
    best = [claim for claim in best if claim[0].model] or best
    best = [claim for claim in best if _serves(claim[0], task)] or best
    if len(best) > 1:
        readings = "; or ".join(f"{row.name}, as {evidence.reason}" for row, evidence in best)
        settings = " or ".join(f'family="{row.name}"' for row, _ in best if row.model)
        raise ModelError(f"{clues.name} may be {readings}. Pass {settings}.")
    row, evidence = best[0]
    if row.model and not _serves(row, task):
        raise ModelError(
            f"{clues.name} is a {row.name} model, as {evidence.reason}. Its task is "
            f"{row.model.task!r}, not {task!r}."
        )
    return row, evidence


def task_of(clues: Clues) -> str | None:
    try:
        row, _ = choose(clues)
    except ModelError:
        return None
    return row.model.task if row.model else None


def check_keywords(row: Family, clues: Clues | Group) -> None:
    for keyword in clues.keywords.keys() - set(row.keywords):
        if row.model:
            raise OptionError(
                f"{keyword}= does not apply to {clues.name}, a {row.name} model, which takes "
                f"{', '.join(f'{name}=' for name in row.keywords) or 'no keywords'}"
            )
        del clues.keywords[keyword]  # What the file is matters more.


def _serves(row: Family, task: object) -> bool:
    return task is None or (row.model is not None and row.model.task == task)
