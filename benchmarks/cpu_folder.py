"""A folder on the CPU: as a job, as a loop of predict calls, and in Ultralytics on OpenVINO."""

import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from common import parser_with_data, report
from cpu import PAUSE, Peer, timed
from jobs import fill
from support.tiny_models import option_for

import deployrt
from deployrt.jobs import predict_all
from deployrt.vision.job_option import option_for_job

if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--ultralytics", help="a Python that has Ultralytics and OpenVINO")
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    file = args.data / "models/yolov8n_trained/model.onnx"
    with ExitStack() as owned:
        photos = sorted(args.data.glob("coco_val50/val2017/*.jpg"))
        scratch = owned.enter_context(tempfile.TemporaryDirectory())
        folder = fill(Path(scratch, "photos"), photos, args.images)
        model = owned.enter_context(deployrt.load(file, option := option_for("openvino")))
        as_commanded = option_for_job(model.spec, option, args.images)
        for_jobs = owned.enter_context(deployrt.load(file, as_commanded))
        nowhere = owned.enter_context(open(os.devnull, "w", encoding="utf-8"))
        tasks = {
            "job": timed(
                lambda: predict_all(for_jobs, folder, json_lines=nowhere, conf_threshold=0.25)
            ),
            "loop": timed(lambda: [model.predict(path) for path in folder.iterdir()]),
        }
        if args.ultralytics:
            how = ["ultralytics", "openvino", "", folder, file]
            tasks["ultralytics"] = Peer(owned, args.ultralytics, how)
        times = {name: [] for name in tasks}
        for _ in range(args.rounds):
            for name, task in tasks.items():
                time.sleep(PAUSE)
                times[name].append(task())
    rates = {name: args.images / statistics.median(taken) for name, taken in times.items()}
    report("folder", per_second=rates, job_over={one: rates["job"] / rates[one] for one in rates})
