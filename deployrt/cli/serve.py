"""Serve one or more models over HTTP.

  deployrt serve --model picodet_s_trained
  curl -F image=@photo.jpg 'http://127.0.0.1:8000/predict?conf_threshold=0.5'

/docs describes every route. Ctrl-C or SIGTERM finishes the accepted requests, then exits.
"""

from __future__ import annotations

import argparse
import ipaddress
import os
import re
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from deployrt.cli.common import (
    MODEL_HELP,
    ExitCode,
    add_runtime_arguments,
    option_from,
    positive_int,
)
from deployrt.cores import usable_cores
from deployrt.errors import OptionError
from deployrt.extras import require
from deployrt.log import logger
from deployrt.option import Device, RuntimeOption
from deployrt.serving import limits

# Two copies on half the cores each do more in all than one on all of them.
CPU_REPLICAS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        action="append",
        required=True,
        metavar="[NAME=]MODEL",
        help=f"{MODEL_HELP}. Repeat it for several models. NAME is the model's name in URLs",
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="default: %(default)s, this machine only"
    )
    parser.add_argument(
        "--port", type=_port, default=8000, help="default: %(default)s; 0 picks one"
    )
    parser.add_argument(
        "--replicas",
        type=positive_int,
        metavar="N",
        help="copies of each model that run at the same time and share the CPUs "
        f"({CPU_REPLICAS} on the CPU, 1 on a GPU). 1 answers a lone request soonest",
    )
    parser.add_argument("--access-log", action="store_true", help="log every request")
    group = parser.add_argument_group("limits")
    group.add_argument(
        "--max-batch",
        type=positive_int,
        metavar="N",
        help=f"images in one call of a model ({limits.MAX_BATCH}). "
        "If given, TensorRT also builds its engine for that batch",
    )
    for flag, default, meaning in (
        ("--max-queue", limits.MAX_QUEUE, "requests at once, beyond which the answer is 429"),
        ("--max-body-mb", limits.MAX_BODY_BYTES >> 20, "MiB in a body, beyond which it is 413"),
    ):
        group.add_argument(
            flag, type=positive_int, default=default, metavar="N", help=f"{meaning} ({default})"
        )
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    uvicorn = require("uvicorn", "serve")
    from deployrt.serving.app import check_names, create_app
    from deployrt.vision.loader import load

    sources = _sources_by_name(args.model)
    check_names(sources)
    option = option_from(args)
    option.trt_option.requested_batch_size = args.max_batch
    replicas = _share_cpus(option, args.replicas)
    max_batch = args.max_batch or limits.MAX_BATCH
    bounds = limits.ServerLimits(max_batch, args.max_queue, args.max_body_mb << 20)
    with ExitStack() as stack:
        # A port that is taken should be known before an engine takes minutes to build.
        listener = stack.enter_context(_bound_socket(args.host, args.port))
        models = {
            name: [stack.enter_context(load(source, option)) for _ in range(replicas)]
            for name, source in sources.items()
        }
        log_level = "info" if args.access_log else "warning"
        config = uvicorn.Config(create_app(models, bounds), log_level=log_level)
        server = uvicorn.Server(config)
        with _stopping_on_signals(server):
            listener.listen(config.backlog)
            _announce(listener, models)
            server.run([listener])
    return ExitCode.OK


def _share_cpus(option: RuntimeOption, asked: int | None) -> int:
    """Settle the number of replicas, and give each its share of the threads."""
    threads = option.cpu_thread_num if option.cpu_thread_num > 0 else usable_cores()
    if option.device == Device.GPU:
        return asked or 1
    replicas = asked or min(CPU_REPLICAS, threads)
    if replicas > 1:
        option.cpu_thread_num = max(threads // replicas, 1)
    return replicas


def _sources_by_name(arguments: Sequence[str]) -> dict[str, str]:
    sources: dict[str, str] = {}
    for argument in arguments:
        name, equals, source = argument.partition("=")
        if not equals or os.path.exists(argument):
            name, source = _default_name(argument), argument
        if name in sources:
            raise OptionError(f"Two models are named {name}. Name them with --model NAME=MODEL.")
        sources[name] = source
    return sources


def _default_name(source: str) -> str:
    path = Path(os.path.abspath(source))
    name = path.stem.removesuffix(".tar") if path.is_file() else path.name
    if name == "model":
        name = path.parent.name
    return re.sub(r"[^\w.-]+", "_", name).lstrip(".-") or "model"


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, not {text!r}")
    return int(text)


@contextmanager
def _bound_socket(host: str, port: int) -> Iterator[socket.socket]:
    with ExitStack() as stack:
        try:
            found = socket.getaddrinfo(
                host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP
            )
            family, kind, protocol, _, address = min(found)  # IPv4, where the name has both.
            listener = stack.enter_context(socket.socket(family, kind, protocol))
            if os.name == "posix":
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except (OSError, UnicodeError) as error:
            raise OptionError(
                f"Cannot listen on {host} port {port}: {error}. Give another --host or --port."
            ) from error
        yield listener


@contextmanager
def _stopping_on_signals(server: Any) -> Iterator[None]:
    # After its own orderly shutdown uvicorn raises the signal again, which would skip ours.
    def stop(*signal_and_frame: object) -> None:
        server.should_exit = True

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _announce(listener: socket.socket, models: dict[str, Any]) -> None:
    host, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(host).is_loopback:
        logger.warning("The server has no authentication: all who can reach %s can use it.", host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    for name, (model, *_) in models.items():
        logger.info(
            "%s runs on %s: POST /v1/models/%s/predict", name, model.report.chosen.backend, name
        )
    logger.info("Serving at %s (the routes are described at /docs)", url)
