"""List, limit or clear the cache of converted graphs, engines and downloaded models."""

from __future__ import annotations

import argparse
import time

from deployrt.cache import Cache, cache_root
from deployrt.cache.eviction import items, leftovers
from deployrt.cache.files import remove, size_of
from deployrt.cache.limit import LIMIT_VARIABLE, NO_LIMIT, parse_size, save_limit
from deployrt.cli.common import ExitCode
from deployrt.cli.console import print_json, print_table, printable, readable_size
from deployrt.errors import OptionError

JSON_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("list", "clear", "limit", "trim"),
        default="list",
        help="limit shows the size limit or saves a new one; trim evicts down to it now",
    )
    parser.add_argument("size", nargs="?", help="limit: such as 500MB or 2GiB, or none")
    parser.add_argument("--json", action="store_true", help="list: print JSON instead of tables")
    parser.add_argument("--models", action="store_true", help="clear: remove downloaded models too")


def run(args: argparse.Namespace) -> int:
    cache = Cache(cache_root())
    if args.size is not None:
        if args.action != "limit":
            raise OptionError(f"Only cache limit takes a size, and cache {args.action} does not")
        _set_limit(cache, parse_size(args.size, "The limit"))
    elif args.action == "clear":
        _clear(cache, args.models)
    elif args.action == "trim":
        _trim(cache)
    elif args.action == "limit":
        print(_usage(cache))
    else:
        _list(cache, args.json)
    return ExitCode.OK


def _set_limit(cache: Cache, limit: int) -> None:
    save_limit(cache_root(), limit)
    if cache.limit != limit:
        print(f"The limit is saved, but {LIMIT_VARIABLE} overrides it while that is set.")
    _trim(cache)


def _trim(cache: Cache) -> None:
    evicted = cache.trim()
    size = readable_size(sum(item.size for item in evicted))
    print(f"Evicted {len(evicted)} entries, {size}. {_usage(cache)}")


def _usage(cache: Cache) -> str:
    used, limit = sum(item.size for item in items(cache_root())), cache.limit
    allowed = "with no limit" if limit == NO_LIMIT else f"and the limit is {readable_size(limit)}"
    return f"What can be made again takes {readable_size(used)}, {allowed}."


def _clear(cache: Cache, with_models: bool) -> None:
    from deployrt.hub.models import kept_models, models_folder

    print(printable(f"Removed {cache.clear()} entries from {cache.root}"))
    models = kept_models(models_folder())
    for path in models if with_models else ():
        remove(path)
        print(printable(f"Removed {path}"))
    if models and not with_models:
        print("Downloaded models were kept. Add --models to remove them.")


def _list(cache: Cache, as_json: bool) -> None:
    from deployrt.hub.models import kept_models, models_folder
    from deployrt.hub.names import NAMED_MODELS

    entries = cache.entries()
    models = {str(path): size_of(path) for path in kept_models(models_folder())}
    abandoned = sum(map(size_of, leftovers(cache_root())))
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
                "limit": None if cache.limit == NO_LIMIT else cache.limit,
                "leftovers": abandoned,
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
    print(_usage(cache))
    if abandoned:
        print(f"Stopped programs left {readable_size(abandoned)}, which cache trim removes.")
    print("Models that are fetched by name:")
    print_table(((model.name, model.format, model.licence) for model in NAMED_MODELS), "  ")


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
