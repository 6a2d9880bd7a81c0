"""The ``deployrt`` command.

Each name in ``COMMANDS`` is a module here with ``add_arguments(parser)`` and ``run(args) -> int``.
Its docstring is its help.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from deployrt import __version__
from deployrt.cli.advice import advising_flags, in_flags
from deployrt.cli.common import ExitCode, exit_code_for, settle_bare_flags
from deployrt.cli.console import console
from deployrt.cli.pixel_flag import pixel_limit_from
from deployrt.cli.signals import Stopped
from deployrt.cores import limit_library_pools
from deployrt.errors import DeployRTError
from deployrt.jobs.text import printable

COMMANDS = (
    "predict",
    "eval",
    "serve",
    "export",
    "quantize",
    "bench",
    "verify",
    "inspect",
    "doctor",
    "cache",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message, keep_lines=True))  # It may quote a camera's password.


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    limit_library_pools()
    words = settle_bare_flags(sys.argv[1:] if argv is None else argv)
    try:
        with console(), advising_flags():
            code = _run(words)
            sys.stdout.flush()
            return int(code)
    except BrokenPipeError:
        # Python flushes stdout again on exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.CLOSED_PIPE
    except (DeployRTError, OSError) as error:
        message = printable(in_flags(str(error)), keep_lines=True)
        print(f"deployrt: error: {message}", file=sys.stderr)
        return exit_code_for(error)
    except KeyboardInterrupt as stop:
        print("deployrt: interrupted", file=sys.stderr)
        return stop.exit_code if isinstance(stop, Stopped) else ExitCode.INTERRUPTED


def _run(words: list[str]) -> int:
    try:
        if not words or words[0] not in COMMANDS:
            overview = _overview()
            overview.parse_args(words or ["--help"])
            overview.error("the command must come first")
        command = _command(words[0])
        parser = _Parser(
            prog=f"deployrt {words[0]}",
            description=command.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # An abbreviation in a user's script would break as soon as we add a similar option.
            allow_abbrev=False,
            conflict_handler="resolve",  # A command's own flag replaces that of a family's keyword.
        )
        command.add_arguments(parser)
        # The intermixed parser lets files follow options, but mishandles "--" before Python 3.12.
        parse = parser.parse_args if "--" in words else parser.parse_intermixed_args
        args = parse(words[1:])
    except SystemExit as stop:
        return ExitCode.USAGE if stop.code else ExitCode.OK
    with pixel_limit_from(args):
        return command.run(args)


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def _overview() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="deployrt",
        description="Run exported vision models on the fastest backend that works here.",
        epilog="Start with: deployrt predict",
    )
    parser.add_argument("--version", action="version", version=f"deployrt {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        commands.add_parser(name, help=(_command(name).__doc__ or "").partition("\n")[0])
    return parser
