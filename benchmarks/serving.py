"""Load-test deployrt's server beside FastDeploy's, on loopback.

    python benchmarks/serving.py --model MODEL_FOLDER --images FOLDER --fastdeploy PYTHON

Both get FastDeploy's base64 payload from the same clients, in alternating rounds. Every answer
is checked against the detections of its own image. Exits with 1 if one failed or was wrong.
``--lone`` also times one client of ours against decoding and ``predict`` in this process.
"""

from __future__ import annotations

import argparse
import base64
import http.client
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

import deployrt

HOST = "127.0.0.1"
ROUTE = "/fd/model"
LONE_THRESHOLD = 0.5
START_SECONDS = 300
ANSWER_SECONDS = 300
# The project's FP32 parity tolerances, applied to each image's best detections.
SCORE_TOLERANCE, BOX_TOLERANCE, CHECKED_ROWS = 0.002, 0.5, 3

FASTDEPLOY_SERVER = """
import sys, uvicorn, fastdeploy as fd
from fastdeploy.serving.server import SimpleServer
family, model, backend, port = sys.argv[1:]
option = fd.RuntimeOption()
getattr(option, f"use_{backend}_backend")()
parts = ("model.pdmodel", "model.pdiparams", "infer_cfg.yml")
files = [model] if model.endswith(".onnx") else [f"{model}/{part}" for part in parts]
predictor = getattr(fd.vision.detection, family)(*files, runtime_option=option)
app = SimpleServer()
app.register("fd/model", fd.serving.handler.VisionModelHandler, predictor)
uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning")
"""


@dataclass
class Case:
    body: bytes
    best_rows: np.ndarray


@dataclass
class Tally:
    rates: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    failed: int = 0
    wrong: int = 0

    def summary(self) -> dict[str, object]:
        median, p99 = np.percentile(self.latencies, [50, 99]) * 1000
        return {
            "requests": len(self.latencies),
            "failed": self.failed,
            "wrong": self.wrong,
            "requests_per_second": round(float(np.median(self.rates)), 1),
            "each_round": [round(rate, 1) for rate in self.rates],
            "median_ms": round(median),
            "p99_ms": round(p99),
        }


def rows_of(result: deployrt.DetectionResult) -> np.ndarray:
    rows = np.column_stack([result.label_ids_array, result.scores_array, result.boxes_array])
    return rows[np.argsort(-rows[:, 1], kind="stable")]


def holds(rows: np.ndarray, wanted: np.ndarray) -> bool:
    limits = np.array([0, SCORE_TOLERANCE, *[BOX_TOLERANCE] * 4])
    return bool((np.abs(wanted[:, None] - rows[None]) <= limits).all(2).any(1).all())


def make_cases(model: deployrt.FastDeployModel, folder: Path) -> list[Case]:
    """The images whose answers can be told from every other's."""
    files = [path.read_bytes() for path in sorted(folder.glob("*.jpg"))]
    found = [rows_of(model.predict(data)) for data in files]
    cases = [
        Case(json.dumps({"data": {"image": base64.b64encode(data).decode()}}).encode(), best)
        for data, best in zip(files, (rows[:CHECKED_ROWS] for rows in found), strict=True)
        if len(best) and sum(holds(rows, best) for rows in found) == 1
    ]
    if len(cases) < 2:
        sys.exit(f"{folder} needs at least two JPEG files with different detections")
    return cases


@contextmanager
def running(command: list[str]) -> Iterator[int]:
    """Start a server whose last argument is its port, and give the port once it listens."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([*command, str(port)], stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"A server did not start:\n{log.read()}")
                time.sleep(0.2)
            yield port
        finally:
            process.kill()
            process.wait()


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def run_round(port: int, cases: list[Case], clients: int, requests: int, seconds: float) -> Tally:
    """Send up to ``requests`` requests, starting none after ``seconds``."""
    numbers = itertools.count()
    answers: list[tuple[Case, bytes | None, float]] = []

    def client() -> None:
        with closing(http.client.HTTPConnection(HOST, port, timeout=ANSWER_SECONDS)) as connection:
            while (number := next(numbers)) < requests and time.perf_counter() - start < seconds:
                case, sent = cases[number % len(cases)], time.perf_counter()
                answers.append((case, ask(connection, case), time.perf_counter() - sent))

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        for started in [pool.submit(client) for _ in range(clients)]:
            started.result()
    elapsed = time.perf_counter() - start

    # Checked afterwards, so that the clients take little of the servers' CPU.
    tally = Tally(latencies=[latency for *_, latency in answers])
    for case, text, _ in answers:
        if text is None:
            tally.failed += 1
            continue
        result = deployrt.vision.utils.json_to_detection(json.loads(text)["result"])
        tally.wrong += not holds(rows_of(result), case.best_rows)
    tally.rates.append((len(answers) - tally.failed) / elapsed)
    return tally


def ask(connection: http.client.HTTPConnection, case: Case) -> bytes | None:
    try:
        connection.request("POST", ROUTE, case.body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read()
    except (OSError, http.client.HTTPException):
        connection.close()
        return None
    return text if response.status == 200 else None


def time_lone_client(
    port: int, model: deployrt.FastDeployModel, cases: list[Case], requests: int
) -> dict[str, float]:
    """The median of a posted JPEG, and of the same work with no server, in turns."""
    files = [base64.b64decode(json.loads(case.body)["data"]["image"]) for case in cases]
    served, direct = [], []
    with closing(http.client.HTTPConnection(HOST, port, timeout=ANSWER_SECONDS)) as connection:
        for _ in range(max(requests // len(files), 1)):
            for data in files:
                start = time.perf_counter()
                connection.request("POST", f"/predict?conf_threshold={LONE_THRESHOLD}", data)
                response = connection.getresponse()
                if (text := response.read()) and response.status != 200:
                    sys.exit(f"A lone request failed: {text.decode()}")
                served.append(time.perf_counter() - start)
            for data in files:
                start = time.perf_counter()
                model.predict(cv2.imdecode(np.frombuffer(data, np.uint8), 1), LONE_THRESHOLD)
                direct.append(time.perf_counter() - start)
    lone_ms, direct_ms = (1000 * float(np.median(times)) for times in (served, direct))
    return {"lone_ms": round(lone_ms, 2), "lone_over_direct": round(lone_ms / direct_ms, 2)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", required=True, help="a Paddle folder or a YOLO .onnx file")
    parser.add_argument("--images", type=Path, required=True, help="a folder of JPEG files")
    parser.add_argument("--fastdeploy", metavar="PYTHON", help="a Python that has FastDeploy")
    parser.add_argument("--fastdeploy-backends", nargs="+", default=["openvino", "ort", "paddle"])
    parser.add_argument(
        "--ours",
        nargs="+",
        default=[""],
        metavar="FLAGS",
        help='flags for deployrt serve, quoted, for each server: "" "--backend fastest"',
    )
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--lone", action="store_true", help="time one client too")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=384, help="at most, in each round")
    parser.add_argument("--seconds", type=float, default=20, help="at most, in each round")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    with deployrt.load(args.model) as model:
        cases, family = make_cases(model, args.images), model.spec.family
    serve = [sys.executable, "-m", "deployrt", "serve", "--model", f"model={args.model}"]
    commands = {
        f"deployrt {flags}".strip(): [*serve, *flags.split(), "--port"] for flags in args.ours
    }
    for backend in args.fastdeploy_backends if args.fastdeploy else ():
        peer = [args.fastdeploy, "-c", FASTDEPLOY_SERVER, family, args.model, backend]
        commands[f"fastdeploy-{backend}"] = peer

    totals = {name: Tally() for name in commands}
    with ExitStack() as stack:
        ports = {name: stack.enter_context(running(command)) for name, command in commands.items()}
        for port in ports.values():
            run_round(port, cases, args.clients, min(args.clients, args.requests), args.seconds)
        for _, (name, port) in itertools.product(range(args.rounds), ports.items()):
            tally = run_round(port, cases, args.clients, args.requests, args.seconds)
            totals[name].rates += tally.rates
            totals[name].latencies += tally.latencies
            totals[name].failed += tally.failed
            totals[name].wrong += tally.wrong
        lone = {}
        for name in filter(lambda name: args.lone and name.startswith("deployrt"), ports):
            with deployrt.load(args.model) as model:
                lone[name] = time_lone_client(ports[name], model, cases, args.requests)

    print(json.dumps({"clients": args.clients, "images": len(cases), "cpus": os.cpu_count()}))
    for name, tally in totals.items():
        print(json.dumps({"server": name, **tally.summary(), **lone.get(name, {})}))
    return int(any(tally.failed or tally.wrong for tally in totals.values()))


if __name__ == "__main__":
    sys.exit(main())
