"""A cold FP16 start of PP-YOLOE+ s with its build in the background, under load.

Three threads call it without a pause: two share the model, and one has a clone. Every answer is
checked against Paddle's. Give it an empty DEPLOYRT_CACHE_DIR.
"""

import logging
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from common import agreement, parser_with_data, photo, report
from support.parity import FP16_TOLERANCE, expected_rows
from support.tiny_models import option_for

import deployrt

SECONDS_AROUND_THE_MOVE = 5


def calls_until(done: threading.Event, model, image, expected) -> list[tuple[str, float, float]]:
    """The backend, start and duration of each call."""
    calls, checked = [], None
    while not done.is_set():
        backend, start = model.runtime.backend, time.perf_counter()
        result = model.predict(image)
        calls.append((backend, start, time.perf_counter() - start))
        if checked is None or result != checked:
            agreement(checked := result, expected, model.nms, **FP16_TOLERANCE)
    return calls


def summary(calls) -> dict:
    ms = [took * 1e3 for _, _, took in calls]
    return {"calls": len(ms), "median_ms": statistics.median(ms), "longest_ms": max(ms)}


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--threads", type=int, default=4, help="for a CPU backend meanwhile")
    args = parser.parse_args()
    logging.basicConfig(format="%(relativeCreated)d ms: %(message)s")
    deployrt.set_logger()
    folder, image = args.data / "models/ppyoloe_plus_s", photo(args.data)
    (expected,) = expected_rows(folder / "expected.npz", "000000014439")
    option = option_for("tensorrt", enable_fp16=True, strict=False, build_in_background=True)
    option.cpu_thread_num, done, start = args.threads, threading.Event(), time.perf_counter()
    with deployrt.PPYOLOE(folder, option) as model, model.clone() as twin:
        model.predict(image)
        report("first answer", seconds=time.perf_counter() - start, on=model.runtime.backend)
        with ThreadPoolExecutor(3) as pool:
            load = [
                pool.submit(calls_until, done, one, image, expected) for one in (model, model, twin)
            ]
            while model.report.building or twin.report.building:
                time.sleep(0.05)
            moved = time.perf_counter()
            time.sleep(SECONDS_AROUND_THE_MOVE)
            done.set()
        report("moved", seconds=moved - start, to=[one.runtime.backend for one in (model, twin)])
    calls = [call for thread in load for call in thread.result()]
    for name in dict.fromkeys(call[0] for call in calls):
        report(f"calls on {name}", **summary([call for call in calls if call[0] == name]))
    near = [call for call in calls if moved - SECONDS_AROUND_THE_MOVE < call[1] < moved]
    report("calls while the engine was loaded and compared", **summary(near))
