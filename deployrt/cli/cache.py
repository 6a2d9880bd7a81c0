"""List or clear the cache of converted graphs, engines and downloaded models."""

from __future__ import annotations

import argparse
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.cli.common import ExitCode
from deployrt.cli.console import print_json, print_table, printable, readable_size

if TYPE_CHECKING:
    from deployrt.cache import Cache

JSON_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "clear"), default="list")
    parser.add_argument("--json", action="store_true", help="list: print JSON instead of tables")
    parser.add_argument("--models", action="store_true", help="clear: remove downloaded models too")


def run(args: argparse.Namespace) -> int:
    from deployrt.cache import Cache, cache_root

    cache = Cache(cache_root())
    if args.action == "clear":
        _clear(cache, args.models)
    else:
        _list(cache, args.json)
    return ExitCode.OK


def _clear(cache: Cache, with_models: bool) -> None:
    from deployrt.hub.models import kept_models, models_folder

    print(printable(f"Removed {cache.clear()} entries from {cache.root}"))
    models = kept_models(models_folder())
    for path in models if with_models else ():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
        print(printable(f"Removed {path}"))
    if models and not with_models:
        print("Downloaded models were kept. Add --models to remove them.")


def _list(cache: Cache, as_json: bool) -> None:
    from deployrt.hub.models import kept_models, models_folder
    from deployrt.hub.names import NAMED_MODELS

    entries = cache.entries()
    models = {str(path): _size(path) for path in kept_models(models_folder())}
    names = [model.name for model in NAMED_MODELS]
    if as_json:
        fields = ("kind", "label", "size", "modified")
        print_json(
            {
                "version": JSON_VERSION,
                "root": str(cache.root),
                "entries": [{name: getattr(entry, name) for name in fields} for entry in entries],
                "models": [{"path": path, "size": size} for path, size in models.items()],
                "names": names,
            }
        )
        return
    total = readable_size(sum(entry.size for entry in entries))
    print(printable(f"{cache.root}: {len(entries)} entries, {total}"))
    print_table(
        ((e.kind, readable_size(e.size), _moment(e.modified), e.label) for e in entries), "  "
    )
    if models:
        print("Downloaded and unpacked models:")
        print_table(((readable_size(size), path) for path, size in models.items()), "  ")
    print("Models that are fetched by name:")
    print_table(((model.name, model.format, model.licence) for model in NAMED_MODELS), "  ")


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
