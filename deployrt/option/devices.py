"""Devices as people write them."""

from __future__ import annotations

import re
from typing import NamedTuple

from deployrt.enums import Device
from deployrt.errors import OptionError


class NamedDevice(NamedTuple):
    device: Device
    number: int | None  # None where the name has none.
    optional: bool  # Where no GPU works, the CPU will do.


def parse_device(text: str) -> NamedDevice:
    match = re.fullmatch(r"cpu|(auto)|(gpu|cuda)(?::([0-9]{1,4}))?", text.lower())
    if not match:
        raise OptionError(f"The device must be auto, cpu, gpu or gpu:N, not {text!r:.60}")
    device = Device.GPU if match[1] or match[2] else Device.CPU
    return NamedDevice(device, int(match[3]) if match[3] else None, bool(match[1]))
