"""Joining a Ray cluster, or starting a private one that talks to nobody."""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from unittest.mock import patch
from urllib.parse import urlsplit

from deployrt.cores import usable_cores
from deployrt.errors import BackendError
from deployrt.extras import require

CONNECT_SECONDS = 10

_PRIVATE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    # Despite its name, this makes Ray use loopback on any system. Otherwise it aims a socket at
    # a public DNS server to learn the machine's address, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # At Ray's lower priority, workers on a busy machine miss their deadline to start, for ever.
    "RAY_worker_niceness": "0",
}


@contextmanager
def ray_session(address: str | None = None) -> Iterator[ModuleType]:
    """Give the ``ray`` module, connected for the length of the block.

    With no address this starts a Ray on loopback, with no dashboard and no usage reporting.
    If the program has already connected to Ray, that connection is used and left open.
    """
    ray = require("ray", "ray")
    if ray.is_initialized():
        yield ray
        return
    with ExitStack() as stack:
        private = address in (None, "", "local")
        settings = _keep_private(stack) if private else {"address": address}
        stack.callback(ray.shutdown)
        try:
            if address and not private:
                _knock(address)
            ray.init(logging_level=logging.WARNING, log_to_driver=False, **settings)
        except Exception as error:  # Ray raises a different type for each kind of address.
            if private:
                raise BackendError(f"Ray did not start: {error}") from error
            raise BackendError(
                f"Cannot connect to Ray at {address}: {error}",
                "Check the address with ray status, or give none to run on this machine.",
            ) from error
        yield ray


def _knock(address: str) -> None:
    """Ray itself retries a mistyped address for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.port:
        socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()


def _keep_private(stack: ExitStack) -> dict[str, object]:
    """Turn off all that contacts another address. Returns the arguments for ``ray.init``."""
    earlier = {name: os.environ.get(name) for name in _PRIVATE_ENVIRONMENT}
    stack.callback(_restore_environment, earlier)
    os.environ.update(_PRIVATE_ENVIRONMENT)
    try:
        # This process read the variable when it imported Ray.
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # Even with the dashboard and usage reporting off, this server asks three clouds' metadata
        # services where it runs, and no setting stops it. Ray Data and Serve work without it.
        stack.enter_context(patch("ray._private.node.Node.start_api_server", return_value=None))
    except (AttributeError, ImportError) as error:
        raise BackendError(
            f"This version of Ray cannot be kept to this machine: {error}",
            "Start Ray yourself and give its address.",
        ) from error
    return {
        "address": "local",
        "include_dashboard": False,
        "num_cpus": usable_cores(),  # Ray's own count ignores the process's affinity.
        "resources": {"TPU": 0},  # Finding one would make Ray ask Google's metadata service.
    }


def _restore_environment(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
