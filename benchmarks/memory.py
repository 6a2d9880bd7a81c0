"""Host memory on the CPU: the peak while loading, and growth over many frames."""

import itertools
import multiprocessing
import tempfile
from pathlib import Path

from common import parser_with_data, photo, report, unpacked
from support.tiny_models import option_for

import deployrt
from deployrt.backends.base import LoadRequest
from deployrt.bench.memory import host_megabytes
from deployrt.extras import require
from deployrt.vision.loader import load_spec
from deployrt.vision.pipeline.inputs import Inputs


def peak_of_loading(folder: Path) -> float:
    """With no cache, so that it converts."""
    deployrt.load(folder, option_for("openvino", use_cache=False))
    return host_megabytes(peak=True)


def peak_of_openvino_alone(graph: Path) -> float:
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    require("openvino", None).Core().compile_model(
        graph, "CPU", settings
    ).create_infer_request().infer()
    return host_megabytes(peak=True)


def write_graph(folder: Path, graph: Path) -> None:
    spec = load_spec(folder)
    graph.write_bytes(
        LoadRequest(spec.store, deployrt.RuntimeOption(), Inputs(spec).ranges()).onnx()
    )


def in_a_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--frames", type=int, default=10_000)
    args = parser.parse_args()
    with (
        unpacked(args.data, "ppyoloe_crn_l_300e_coco") as folder,
        tempfile.TemporaryDirectory() as scratch,
    ):
        graph, weights = (
            Path(scratch, "network.onnx"),
            (folder / "model.pdiparams").stat().st_size / 1e6,
        )
        in_a_new_process(write_graph, folder, graph)
        ours, alone = (
            in_a_new_process(peak_of_loading, folder),
            in_a_new_process(peak_of_openvino_alone, graph),
        )
    report(
        "loading PP-YOLOE l",
        peak_mb=ours,
        openvino_alone_mb=alone,
        above_in_weights=(ours - alone) / weights,
    )

    with deployrt.load(args.data / "models/picodet_s_trained") as model:
        readings = []
        for frames in (100, args.frames):
            for result in model.stream(itertools.repeat(photo(args.data), frames)):
                assert result.boxes
            readings.append(host_megabytes())
    report(f"{args.frames} frames of PicoDet", host_growth_mb=readings[1] - readings[0])
