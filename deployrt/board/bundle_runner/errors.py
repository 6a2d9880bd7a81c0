"""How the runner reports: one kind of error, and one log."""

import logging

log = logging.getLogger("bundle")


class BundleError(Exception):
    """Something failed. The message says what, and what to do next."""


class UnavailableError(BundleError):
    """This machine lacks a backend, so another may be tried. A backend that fails is not this."""
