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

from deployrt import __version__
from deployrt.cli.common import ExitCode, exit_code_for, settle_bare_flags
from deployrt.cli.console import console, printable
from deployrt.errors import DeployRTError

COMMANDS = ("predict", "eval", "serve", "export", "bench", "verify", "inspect", "doctor", "cache")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    words = settle_bare_flags(sys.argv[1:] if argv is None else argv)
    try:
        with console():
            code = _run(words)
            sys.stdout.flush()
            return int(code)
    except BrokenPipeError:
        # Python flushes stdout again on exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.CLOSED_PIPE
    except (DeployRTError, OSError) as error:
        print(f"deployrt: error: {printable(str(error), keep_lines=True)}", file=sys.stderr)
        return exit_code_for(error)
    except KeyboardInterrupt:
        print("deployrt: interrupted", file=sys.stderr)
        return ExitCode.INTERRUPTED


def _run(words: list[str]) -> int:
    # Only the overview needs every command's module.
    parser = _make_parser(words[:1] if words and words[0] in COMMANDS else COMMANDS)
    try:
        args = parser.parse_args(words or ["--help"])
    except SystemExit as stop:
        return ExitCode.USAGE if stop.code else ExitCode.OK
    return args.run(args)


def _make_parser(names: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="deployrt",
        description="Run exported vision models on the fastest backend that works here.",
        epilog="Start with: deployrt predict",
    )
    parser.add_argument("--version", action="version", version=f"deployrt {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in names:
        module = importlib.import_module(f"{__name__}.{name}")
        description = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # An abbreviation in a user's script would break as soon as we add a similar option.
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser
