"""OCR against RapidOCR, or its memory, or a page against its bare networks. Prints JSON lines.

RapidOCR and deployrt read decoded pages, with the same three files and detection size, in turns.
"""

import json
import statistics
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from common import medians, parser_with_data, report
from support.ocr import assert_matches, expected_lines
from support.tiny_models import option_for

import deployrt
from deployrt.bench.clock import time_in_turns
from deployrt.bench.memory import host_megabytes
from deployrt.cores import usable_cores
from deployrt.results.ocr_text import edit_distance

PAGES = ("receipt", "form", "chinese_english", "long_line")
PAUSE = 0.25  # Lets the last contestant's threads stop spinning.


def ours(model, path: Path) -> dict:
    page = cv2.imread(str(path))
    start, cpu = time.perf_counter(), time.process_time()
    text = model.predict(page).text
    return {"text": text, "wall": time.perf_counter() - start, "cpu": time.process_time() - cpu}


def theirs(peer: subprocess.Popen, path: Path) -> dict:
    print(path, file=peer.stdin, flush=True)
    return json.loads(peer.stdout.readline())


def race(args, models: dict, owned: ExitStack) -> None:
    command = [args.rapidocr, Path(__file__).with_name("ocr_peer.py"), args.models, args.threads]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    peer = owned.enter_context(subprocess.Popen(list(map(str, command)), **pipes))
    readers = {name: partial(ours, model) for name, model in models.items()}
    readers["rapidocr"] = partial(theirs, peer)
    paths = [args.data / "zoo/ocr/pages" / f"{name}.png" for name in PAGES]
    for path in paths:
        read = {name: "".join("".join(one(path)["text"]).split()) for name, one in readers.items()}
        if any(edit_distance(text, read["rapidocr"]) > 1 for text in read.values()):
            raise SystemExit(f"The text of {path.name} differs: {read}")
    times = {path.stem: {name: [] for name in readers} for path in paths}
    for _ in range(args.rounds):
        for name, reader in readers.items():
            time.sleep(PAUSE)
            for path in paths:  # So no page has the size of the one before it.
                times[path.stem][name].append(reader(path)[args.clock] * 1e3)
    cases = {
        page: {n: statistics.median(t) for n, t in each.items()} for page, each in times.items()
    }
    cases["all"] = {name: sum(ms[name] for ms in cases.values()) for name in readers}
    for page, ms in cases.items():
        report(page, ms=ms, speed_up={name: ms["rapidocr"] / ms[name] for name in models})


def watch_memory(args, name: str, model) -> None:
    """Each page is a few lines at some scale, on a sheet of another size."""
    random = np.random.default_rng(0)
    lines = cv2.imread(str(args.data / "zoo/ocr/pages/long_line.png"))
    for count in range(1, args.pages + 1):
        page = np.full((*random.integers(200, 1100, 2), 3), 255, np.uint8)
        scale = random.uniform(0.7, 1.4)
        text = cv2.resize(lines[:, : random.integers(200, 1700)], None, fx=scale, fy=scale)
        text = text[: page.shape[0], : page.shape[1]]
        page[: text.shape[0], : text.shape[1]] = text
        model.predict(page)
        if count % max(args.pages // 20, 1) == 0:
            report(f"memory {name}", pages=count, megabytes=round(host_megabytes()))


def against_its_networks(args, name: str, model) -> None:
    """The floor is each batch that the page gives a network, repeated at its one size."""
    expected = expected_lines(args.data, args.models.name)
    for file in (f"{page}.png" for page in PAGES):
        page = cv2.imread(str(args.data / "zoo/ocr/pages" / file))
        assert_matches(model.predict(page), expected[file])
        with model.stages(model.accept(page), model.settings_for()) as parts:
            tasks = {"page": partial(model.predict, page), **parts}
            ms = medians(time_in_turns(tasks, args.seconds, args.rounds))
        bare = {
            role: [bare_network(args, part, batch) for batch in batches_of(model, part, page)]
            for role, part in zip(model.spec.roles, model.parts, strict=True)
        }
        floor = sum(map(sum, bare.values()))
        report(f"{file} {name}", ms=ms, bare_ms=bare, page_over_networks=ms["page"] / floor)


def batches_of(model, part, page) -> list:
    seen, run = [], part._pipeline.run_many

    def noting(batches, *rest):
        batches = list(batches)
        seen.extend(batches)
        return run(batches, *rest)

    with mock.patch.object(part._pipeline, "run_many", noting):
        model.predict(page)
    return seen


def bare_network(args, part, batch: list) -> float:
    with part._pipeline.stages(batch, part.spec.settings, 1) as steps:
        for _ in range(args.warm_up):
            steps["network"]()
        return time_in_turns({"": steps["network"]}, args.seconds / 10, rounds=1)[""].median_ms


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("models", type=Path, help="a folder with PP-OCRv4's three ONNX files")
    parser.add_argument("--rapidocr", help="a Python that has rapidocr 3.10 and onnxruntime")
    parser.add_argument("--backends", nargs="+", default=["openvino", "onnxruntime"])
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall")
    parser.add_argument("--pages", type=int, help="read this many, and watch the memory")
    parser.add_argument("--bare", action="store_true", help="time pages against their networks")
    parser.add_argument("--warm-up", type=int, default=0, help="runs before a bare one is timed")
    args = parser.parse_args()
    if not (args.pages or args.rapidocr or args.bare):
        parser.error("give --rapidocr, --pages or --bare")
    with ExitStack() as owned:
        options = {one: option_for(one, cpu_thread_num=args.threads) for one in args.backends}
        models = {n: owned.enter_context(deployrt.load(args.models, o)) for n, o in options.items()}
        if args.rapidocr:
            race(args, models, owned)
        for name, model in models.items():
            if args.bare:
                against_its_networks(args, name, model)
            if args.pages:
                watch_memory(args, name, model)
