"""What happened when a runtime chose its backend."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Attempt:
    backend: str
    ok: bool  # It loaded the model and ran a real inference.
    reason: str = ""
    cure: str = ""
    precision: str = ""
    version: str = ""
    detail: str = ""
    seconds: float = 0.0
    building: bool = False  # It will take over, if its build in the background succeeds.

    def __str__(self) -> str:
        if not self.ok:
            return f"{self.backend}: {self.reason.rstrip('.')}. {self.cure}".rstrip()
        facts = (f"version {self.version}", self.precision.upper(), self.detail)
        return f"{self.backend}: works ({', '.join(filter(None, facts))})"


@dataclass(frozen=True)
class Report:
    """Every attempt in order. The last is the backend in use."""

    attempts: tuple[Attempt, ...]

    @property
    def chosen(self) -> Attempt:
        return self.attempts[-1]

    @property
    def building(self) -> Attempt | None:
        """The backend that will take over when its build in the background is done."""
        return next((one for one in self.attempts if one.building), None)

    def to_dict(self) -> dict[str, Any]:
        return {"chosen": self.chosen.backend, "attempts": [asdict(one) for one in self.attempts]}

    def __iter__(self) -> Iterator[Attempt]:
        return iter(self.attempts)

    def __len__(self) -> int:
        return len(self.attempts)

    def __str__(self) -> str:
        return "\n".join(map(str, self.attempts))
