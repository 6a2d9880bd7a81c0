"""Serve one or more models over HTTP.

  deployrt serve --model detr=facebook/detr-resnet-50
  curl -F image=@photo.jpg 'http://127.0.0.1:8000/predict?conf_threshold=0.5'

/ is a page to try it on, /docs describes every route, and /v2 speaks KServe's protocol.
If DEPLOYRT_API_KEY is set, requests must send that key.
Ctrl-C or SIGTERM finishes the accepted requests, then exits. A second one exits at once.
"""

from __future__ import annotations

import argparse
import ipaddress
import os
import re
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deployrt.cli.common import (
    MODEL_HELP,
    ExitCode,
    add_runtime_arguments,
    option_from,
    positive_int,
)
from deployrt.cli.family_flags import add_family_arguments, family_keywords
from deployrt.cli.models import add_keyword_arguments, keywords_from
from deployrt.enums import Device
from deployrt.errors import OptionError
from deployrt.extras import require
from deployrt.log import logger
from deployrt.serving import limits
from deployrt.serving.loading import CPU_REPLICAS, load_replicas

if TYPE_CHECKING:
    from uvicorn import Server

SHUTDOWN_SECONDS = 20  # With the next, within the 30 that Kubernetes allows.
CLOSE_SECONDS = 5
KEY_VARIABLE = "DEPLOYRT_API_KEY"  # Not a flag, which every user of the machine could read.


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
    parser.add_argument(
        "--cors",
        action="append",
        default=[],
        metavar="ORIGIN",
        help="let pages from there call the server: https://app.example.com, or '*'. Repeatable",
    )
    add_keyword_arguments(parser, "the lowest score to keep, unless a request gives its own")
    parser.add_argument(
        "--classes",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="keep only these classes, unless a request names its own: person,car",
    )
    group = parser.add_argument_group("limits")
    group.add_argument(
        "--max-batch",
        type=positive_int,
        metavar="N",
        help=f"images in one call of a model ({limits.MAX_BATCH}; {limits.GPU_MAX_BATCH} on a "
        "GPU). If given, TensorRT builds its engine for that batch",
    )
    for flag, default, meaning in (
        ("--max-queue", limits.MAX_QUEUE, "requests at once, beyond which the answer is 429"),
        ("--max-body-mb", limits.MAX_BODY_BYTES >> 20, "MiB in a body, beyond which it is 413"),
        ("--max-inference-seconds", limits.MAX_INFERENCE_SECONDS, "until a model counts as hung"),
        ("--max-shutdown-seconds", SHUTDOWN_SECONDS, "for requests to finish after a signal"),
    ):
        group.add_argument(
            flag, type=positive_int, default=default, metavar="N", help=f"{meaning} ({default})"
        )
    add_runtime_arguments(parser)
    add_family_arguments(parser)


def run(args: argparse.Namespace) -> int:
    require("uvicorn", "serve")
    from deployrt.serving.app import check_names, create_app

    # isort: split
    from deployrt.serving.access import Access
    from deployrt.serving.keywords import shared_out
    from deployrt.serving.running import http_server, tune_memory
    from deployrt.vision.loader import load_spec

    sources = _sources_by_name(args.model)
    check_names(sources)
    keywords = family_keywords(args)
    if keywords and len(sources) > 1:
        raise OptionError(
            f"--{next(iter(keywords))} describes one model, and there are {len(sources)}. "
            "Serve that one alone, or pass them all to deployrt.serving.create_app."
        )
    option = option_from(args)
    option.trt_option.requested_batch_size = args.max_batch
    bounds = limits.ServerLimits(
        args.max_batch
        or (limits.GPU_MAX_BATCH if option.device == Device.GPU else limits.MAX_BATCH),
        args.max_queue,
        args.max_body_mb << 20,
        max_inference_seconds=args.max_inference_seconds,
    )
    defaults = keywords_from(args) | ({"classes": args.classes} if args.classes else {})
    key = os.environ.get(KEY_VARIABLE)
    # Every mistake should be known before an engine takes minutes to build.
    Access(key, args.cors)
    with _bound_socket(args.host, args.port) as listener, ExitStack() as loaded:
        specs = {name: load_spec(source, option, **keywords) for name, source in sources.items()}
        shared_out(defaults, specs)
        models = {
            name: load_replicas(spec, option, args.replicas, loaded) for name, spec in specs.items()
        }
        app = create_app(models, bounds, defaults=defaults, api_key=key, cors_origins=args.cors)
        server = http_server(app, args.max_shutdown_seconds, args.access_log)
        with _stopping_on_signals(server):
            listener.listen(server.config.backlog)
            _announce(listener, models, has_key=key is not None)
            tune_memory()
            server.run([listener])
            _close_or_exit(loaded)
    return ExitCode.OK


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
def _stopping_on_signals(server: Server) -> Iterator[None]:
    def stop(*signal_and_frame: object) -> None:
        if server.should_exit:
            os._exit(ExitCode.INTERRUPTED)  # Any tidier way would wait for a backend that hangs.
        server.should_exit = True

    # uvicorn installs this method while it runs. Its own would raise the signal again at the end.
    server.handle_exit = stop  # type: ignore[method-assign, assignment]
    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _close_or_exit(models: ExitStack) -> None:
    """A model closes once its last call has returned, which a hung one never does."""

    def give_up() -> None:
        logger.error("A backend still gives no answer, so the server exits without closing it.")
        os._exit(ExitCode.NO_BACKEND)

    timer = threading.Timer(CLOSE_SECONDS, give_up)
    timer.start()
    try:
        models.close()
    finally:
        timer.cancel()


def _announce(listener: socket.socket, models: dict[str, Any], has_key: bool) -> None:
    host, port = listener.getsockname()[:2]
    if has_key:
        logger.info("Requests must send the key that is in %s", KEY_VARIABLE)
    elif not ipaddress.ip_address(host).is_loopback:
        logger.warning("All who can reach %s can use the server. Set %s.", host, KEY_VARIABLE)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    for name, (model, *_) in models.items():
        logger.info(
            "%s runs on %s: POST /v1/models/%s/predict", name, model.report.chosen.backend, name
        )
    logger.info("Serving at %s (a page to try it on; /docs describes the routes)", url)
