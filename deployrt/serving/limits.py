"""How much a server takes on."""

from __future__ import annotations

from dataclasses import dataclass, fields
from numbers import Real

from deployrt.errors import OptionError

MAX_BATCH = 8
GPU_MAX_BATCH = 16  # The command's, where it may use a GPU.
MAX_QUEUE = 256
MAX_BODY_BYTES = 32 << 20
MAX_HELD_BYTES = 512 << 20
MAX_DECODED_PIXELS = 128_000_000
MAX_UPLOAD_SECONDS = 60.0
MAX_INFERENCE_SECONDS = 30


@dataclass(frozen=True)
class ServerLimits:
    """The queue, the held bytes and the decoded pixels are those of the server as a whole."""

    max_batch: int = MAX_BATCH
    max_queue: int = MAX_QUEUE  # Requests that have arrived whole, and wait or run.
    max_body_bytes: int = MAX_BODY_BYTES
    max_held_bytes: int = MAX_HELD_BYTES  # Of all bodies together. One body always fits.
    max_decoded_pixels: int = MAX_DECODED_PIXELS  # Of all images together. Others wait, encoded.
    max_upload_seconds: float = MAX_UPLOAD_SECONDS
    max_inference_seconds: float = MAX_INFERENCE_SECONDS  # Beyond the time of the call before.

    def __post_init__(self) -> None:
        for known in fields(self):
            value = getattr(self, known.name)
            if not isinstance(value, Real) or not float(value) > 0:
                raise OptionError(f"{known.name} must be a number above 0, not {value!r}")
