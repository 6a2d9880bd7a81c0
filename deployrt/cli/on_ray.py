"""``predict --ray``: the images go to Ray's workers, and their records come back."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.cli.family_flags import family_keywords
from deployrt.errors import InputError, OptionError
from deployrt.option import RuntimeOption

if TYPE_CHECKING:
    from deployrt.jobs.plan import Plan
    from deployrt.jobs.run import Records


def check_ray_arguments(args: argparse.Namespace) -> None:
    if args.workers and args.ray is None:
        raise OptionError("--workers needs --ray")
    if args.gpu_decode and args.ray is not None:
        raise OptionError("Ray's workers decode on the CPU. Leave out --gpu-decode or --ray.")
    if args.ray and (os.path.exists(args.ray) or (not args.sources and ":" not in args.ray)):
        raise OptionError(f"--ray took {args.ray} for its address. Put the sources before --ray.")


def records_from_ray(
    args: argparse.Namespace, option: RuntimeOption, plan: Plan, paths: Sequence[Path]
) -> Records:
    from deployrt.media.items import image_item
    from deployrt.scaleout import predict_files
    from deployrt.vision.record import Record

    replies = predict_files(
        paths,
        os.path.expanduser(args.model),
        option,
        address=args.ray or None,
        workers=args.workers,
        annotate=plan.save_copy,
        use="show",
        load_keywords=family_keywords(args),
        **plan.keywords,
    )
    with closing(replies):
        for path, found, size in replies:
            if isinstance(found, InputError):
                named = found if path.name in str(found) else InputError(f"{path}: {found}")
                yield Record(image_item(path), error=named)
            else:
                assert size is not None
                yield Record(image_item(path), size, found)
