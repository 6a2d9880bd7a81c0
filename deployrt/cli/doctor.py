"""Check the GPU, the backends and the cache, and say how to fix what is missing."""

from __future__ import annotations

import argparse
import json
import platform
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import NamedTuple

from deployrt import __version__
from deployrt.cli.common import ExitCode
from deployrt.cli.console import print_json, print_table, readable_size
from deployrt.cores import usable_cores
from deployrt.cuda.cards import find_card, list_cards
from deployrt.cuda.driver import GpuInfo
from deployrt.cuda.installs import GPU_EXTRAS, cure_for, fitting_install, misfits
from deployrt.cuda.wheels import installed_wheels, version_of
from deployrt.errors import BackendError, OptionError
from deployrt.extras import install_hint, require
from deployrt.option import Backend

JSON_VERSION = 1
PROBE_TIMEOUT_SECONDS = 120

_TOOLS = {"eval": ("pycocotools",), "serve": ("fastapi", "uvicorn"), "ray": ("ray",)}
# Wheels that install the same files.
_RIVALS = (
    ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-directml"),
    (
        *("opencv-python", "opencv-python-headless"),
        *("opencv-contrib-python", "opencv-contrib-python-headless"),
    ),
    ("paddlepaddle", "paddlepaddle-gpu"),
    ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13"),
    ("tensorrt-cu12", "tensorrt-cu13"),
    ("tensorrt-rtx-cu12", "tensorrt-rtx-cu13"),
)
_PROBE = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from deployrt.cli.doctor import print_probe; print_probe(sys.argv[1])"
)
_MARK = "deployrt probe: "


class Finding(NamedTuple):
    name: str
    ok: bool
    detail: str
    cure: str = ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def run(args: argparse.Namespace) -> int:
    from deployrt.chain import CANDIDATES

    with ThreadPoolExecutor(min(2, usable_cores())) as pool:
        backends = list(pool.map(_probe_apart, CANDIDATES))
    gpus, about_gpus = _gpus()
    sections = {
        "system": [*_system(), *about_gpus, _kernels(), _cache(), *_clashes()],
        "wheels": list(_wheels(gpus)),
        "backends": backends,
        "extras": list(_extras()),
    }
    if args.json:
        listed = {title: [one._asdict() for one in found] for title, found in sections.items()}
        print_json({"version": JSON_VERSION, **listed})
    else:
        print_table(row for title, found in sections.items() for row in _rows(title, found))
    return ExitCode.OK if any(backend.ok for backend in backends) else ExitCode.NO_BACKEND


def print_probe(name: str) -> None:
    """Runs in the process that ``_probe_apart`` starts."""
    from deployrt.chain import CANDIDATES

    candidate = CANDIDATES[name]
    try:
        with fitting_install(candidate.extra) if candidate.extra in GPU_EXTRAS else nullcontext():
            finding = Finding(name, True, candidate.probe())
        if candidate.backend == Backend.PDINFER:  # Its probe only reads the package's version.
            require("paddle.inference", candidate.extra)
    except BackendError as error:
        finding = Finding(name, False, error.reason, error.cure)
    print(f"\n{_MARK}{json.dumps(finding)}", flush=True)


def _probe_apart(name: str) -> Finding:
    """A broken vendor library may kill the process that loads it, so each gets its own."""
    from deployrt.chain import CANDIDATES

    try:
        probe = subprocess.run(
            [sys.executable, "-c", _PROBE, name, *sys.path],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PROBE_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        reason = f"It did not load within {PROBE_TIMEOUT_SECONDS} seconds"
    else:
        if _MARK in probe.stdout:
            return Finding(*json.loads(probe.stdout.partition(_MARK)[2].splitlines()[0]))
        last_words = probe.stderr.strip().rpartition("\n")[2]
        reason = f"Loading it ended Python with status {probe.returncode}. {last_words}".strip()
    extra = CANDIDATES[name].extra
    cure = cure_for(find_card(0), extra) if extra else install_hint(None)
    return Finding(name, False, reason, cure)


def _system() -> Iterator[Finding]:
    yield Finding("deployrt", True, __version__)
    yield Finding("Python", True, f"{platform.python_version()} on {platform.platform()}")
    yield Finding("cores", True, f"{usable_cores()} usable")


def _gpus() -> tuple[list[GpuInfo], list[Finding]]:
    from deployrt.cuda.devices import list_gpus

    try:
        gpus = list_gpus()
    except BackendError as error:
        # Before any GPU package is installed, the card decides which ones to name.
        gpus = list_cards()
        if gpus and (not version_of("cuda-bindings") or misfits("cuda", gpus[0])):
            return gpus, [_judge(gpu, lacking=("cuda",)) for gpu in gpus]
        return gpus, [Finding("GPU", False, error.reason, error.cure)]
    none = Finding("GPU", False, "The driver sees no GPU", "Check CUDA_VISIBLE_DEVICES.")
    return gpus, [_judge(gpu) for gpu in gpus] or [none]


def _judge(gpu: GpuInfo, lacking: tuple[str, ...] = ()) -> Finding:
    detail = (
        f"{gpu.name}, {readable_size(gpu.memory)}, compute capability "
        f"{gpu.capability[0]}.{gpu.capability[1]}, driver for CUDA {gpu.driver_version}"
    )
    unfit = [extra for extra in GPU_EXTRAS if misfits(extra, gpu)]
    if unfit:
        detail += ". Some installed wheels cannot use it"
    elif lacking:
        detail += ". cuda-bindings is not installed"
    cure = cure_for(gpu, *lacking, *unfit)
    return Finding(f"GPU {gpu.index}", not (unfit or lacking), detail, cure)


def _wheels(gpus: list[GpuInfo]) -> Iterator[Finding]:
    """Each installed GPU package against every card. The card's own finding has the cure."""
    for extra in GPU_EXTRAS if gpus else ():
        for wheel in installed_wheels(extra):
            reasons = dict.fromkeys(filter(None, map(wheel.misfit, gpus)))
            built = f"{wheel.version}, for CUDA {wheel.cuda}" if wheel.cuda else wheel.version
            yield Finding(wheel.name, not reasons, "; ".join(reasons) or built)


def _kernels() -> Finding:
    from deployrt.ops import native

    if native.library() is not None:
        return Finding("C++ kernels", True, "loaded")
    cure = f"Install a C++ compiler. Then: {install_hint(None)}"
    return Finding("C++ kernels", False, "not built; NumPy does their work, more slowly", cure)


def _cache() -> Finding:
    from deployrt.cache import Cache, cache_root

    try:
        cache = Cache(cache_root())
    except OptionError as error:
        return Finding("cache", False, str(error), "Correct it, or unset it.")
    if problem := cache.problem():
        cure = "Set DEPLOYRT_CACHE_DIR to a writable folder."
        return Finding("cache", False, f"{cache.root} is not writable: {problem}", cure)
    entries = cache.entries()
    size = readable_size(sum(entry.size for entry in entries))
    return Finding("cache", True, f"{cache.root}, writable, {len(entries)} entries, {size}")


def _clashes() -> Iterator[Finding]:
    for rivals in _RIVALS:
        installed = [name for name in rivals if version_of(name)]
        if len(installed) > 1:
            cure = f"Run pip uninstall {' '.join(installed)}, then install one of them."
            yield Finding(
                "packages", False, f"{' and '.join(installed)} overwrite each other", cure
            )


def _extras() -> Iterator[Finding]:
    for extra, packages in _TOOLS.items():
        if missing := [name for name in packages if not version_of(name)]:
            yield Finding(extra, False, f"needs {' and '.join(missing)}", install_hint(extra))
        else:
            yield Finding(extra, True, ", ".join(f"{n} {version_of(n)}" for n in packages))


def _rows(title: str, findings: list[Finding]) -> Iterator[tuple[str, str, str]]:
    if findings:
        yield title, "", ""
    for finding in findings:
        yield f"  {finding.name}", "ok" if finding.ok else "no", " ".join(finding.detail.split())
        if finding.cure:
            yield "", "", finding.cure
