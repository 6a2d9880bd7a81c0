"""The package's logger."""

import logging

logger = logging.getLogger("deployrt")

# onnx-ir reports each pass of a conversion as INFO. A program that wants that sets this level.
_onnx_ir = logging.getLogger("onnx_ir")
_onnx_ir.setLevel(_onnx_ir.level or logging.WARNING)

_already_said: set[str] = set()


def warn_once(message: str) -> None:
    """Log a warning the first time this process has reason to."""
    if message not in _already_said:
        _already_said.add(message)
        logger.warning(message)


def say_ignored(name: str, why: str) -> None:
    warn_once(f"{name} has no effect in deployrt: {why}.")


def set_logger(enable_info: bool = True, enable_warning: bool = True) -> None:
    """Choose which of deployrt's messages reach the application's log handlers."""
    quiet_level = logging.WARNING if enable_warning else logging.ERROR
    logger.setLevel(logging.INFO if enable_info and enable_warning else quiet_level)
