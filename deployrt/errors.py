"""Every exception that deployrt raises on purpose."""


class DeployRTError(Exception):
    """Base of all deployrt errors."""


class OptionError(DeployRTError, ValueError):
    """An option or argument has a value that cannot work."""


class InputError(DeployRTError, ValueError):
    """An image or tensor cannot be used. The model stays usable."""


class ModelError(DeployRTError):
    """A model or configuration file is missing, damaged, or not what was asked for."""


class UnsupportedModelError(ModelError):
    """The files are sound, but hold something that this route cannot run. Another backend may."""


class BackendError(DeployRTError, RuntimeError):
    """A backend could not start or run. ``cure`` says what the user can do about it."""

    def __init__(self, reason: str, cure: str = "") -> None:
        super().__init__(reason, cure)
        self.reason = reason
        self.cure = cure

    def __str__(self) -> str:
        return f"{self.reason.rstrip('.')}. {self.cure}" if self.cure else self.reason


class NoBackendError(BackendError):
    """No permitted backend works. The message gives each one's reason."""


class StateError(DeployRTError, RuntimeError):
    """A model was used after ``close()``, or in a process forked after it was loaded."""


class DownloadError(DeployRTError):
    """A file could not be fetched, verified or unpacked."""


class AccuracyError(DeployRTError):
    """A quantised model would lose more accuracy than was allowed."""
