"""Option records that check each value as it is assigned."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from dataclasses import field, fields
from enum import IntEnum
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from deployrt.errors import OptionError
from deployrt.log import say_ignored

# Takes the option's name and a value. Returns the value to store, or raises OptionError.
Check = Callable[[str, Any], Any]
T = TypeVar("T")


class Checked:
    """Base of the option dataclasses. Their slots refuse a misspelt name."""

    __slots__ = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]
    prefix: ClassVar[str] = ""

    if not TYPE_CHECKING:  # It would make type checkers accept any misspelt field.

        def __setattr__(self, name: str, value: Any) -> None:
            known = self.__dataclass_fields__.get(name)
            if known is not None and "check" in known.metadata:
                value = known.metadata["check"](self.prefix + name, value)
            object.__setattr__(self, name, value)

    def __copy__(self: T) -> T:
        # A shallow copy would share its sub-options with the original.
        return copy.deepcopy(self)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, known.name) for known in fields(self))


def checked(default: T, check: Check) -> T:
    return field(default=default, metadata={"check": check})


def nested(kind: type[T]) -> T:
    def check(name: str, value: Any) -> Any:
        if not isinstance(value, kind):
            raise OptionError(f"{name} must be a {kind.__name__}, not {value!r}")
        return value

    return field(default_factory=kind, metadata={"check": check})


def ignored(default: T, why: str) -> T:
    """A FastDeploy setting that means nothing here. Changing it says so."""

    def check(name: str, value: Any) -> Any:
        if value != default:
            say_ignored(name, why)
        return value

    return checked(default, check)


def flag(name: str, value: Any) -> bool:
    if value not in (False, True):
        raise OptionError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def whole(least: int, most: int = 2**31 - 1) -> Check:
    def check(name: str, value: Any) -> int:
        if not isinstance(value, Integral) or not least <= int(value) <= most:
            raise OptionError(
                f"{name} must be a whole number from {least} to {most}, not {value!r}"
            )
        return int(value)

    return check


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def one_of(*choices: Any) -> Check:
    def check(name: str, value: Any) -> Any:
        if value not in choices:
            raise OptionError(f"{name} must be one of {list(choices)}, not {value!r}")
        return choices[choices.index(value)]

    return check


def supported(*members: IntEnum) -> Check:
    """Some members of one enumeration: those that deployrt can run."""

    def check(name: str, value: Any) -> IntEnum:
        if value not in members or getattr(value, "name", None) not in names:
            shown = value if isinstance(value, IntEnum) else repr(value)
            choices = ", ".join(map(str, members))
            raise OptionError(f"deployrt does not support {shown} as {name}. Use one of {choices}.")
        return type(members[0])(value)

    names = {None, *(member.name for member in members)}  # A plain number has no name.
    return check


def path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"{name} must be a path, not {type(value).__name__}")
    return os.fsdecode(value)


def path_or_buffer(name: str, value: Any) -> str | bytes:
    return bytes(value) if isinstance(value, bytes | bytearray | memoryview) else path(name, value)
