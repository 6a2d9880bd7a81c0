"""What each builder setting does to a cold FP16 build of PP-YOLOE+ s, and to the engine's speed.

Every trial has a process of its own, with no timings and no kernels cached.
"""

import collections
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import onnx
from common import parser_with_data, report
from support.tiny_models import option_for

import deployrt
from deployrt.backends.base import LoadRequest
from deployrt.backends.tensorrt import build
from deployrt.backends.tensorrt.recipe import make_recipe
from deployrt.bench.clock import time_in_turns
from deployrt.cuda.tensorrt import load_tensorrt
from deployrt.vision.loader import load_spec
from deployrt.vision.pipeline.inputs import Inputs

REPLAYS = 100


def sources(*names):
    return lambda trt, builder, config: config.set_tactic_sources(
        sum(1 << int(getattr(trt.TacticSource, name)) for name in names)
    )


def flag(name):
    return lambda trt, builder, config: config.set_flag(getattr(trt.BuilderFlag, name))


def level(number):
    return lambda trt, builder, config: setattr(config, "builder_optimization_level", number)


def both_precisions(trt, builder, config):
    build._in_the_set_precisions_first = lambda trt, config, attempt: attempt()


SETTINGS = {
    "default": lambda trt, builder, config: None,
    "both-precisions": both_precisions,
    "heuristic": flag("ENABLE_TACTIC_HEURISTIC"),
    "threads": lambda trt, builder, config: setattr(builder, "max_threads", os.cpu_count()),
    "no-jit": sources("EDGE_MASK_CONVOLUTIONS"),
    "no-edge-mask": sources("JIT_CONVOLUTIONS"),
    "no-sources": sources(),
    **{f"level-{number}": level(number) for number in range(3)},  # From TensorRT 8.6.
}


def first_layers(data: Path, convolutions: int, file: Path) -> None:
    """The network as TensorRT gets it, up to the input of one of its convolutions."""
    spec = load_spec(data / "models/ppyoloe_plus_s")
    request = LoadRequest(spec.store, option_for("tensorrt"), Inputs(spec).ranges())
    model = onnx.load_from_string(spec.store.onnx(make_recipe(request, load_tensorrt(), "").target))
    ends = [node.input[0] for node in model.graph.node if node.op_type == "Conv"]
    if convolutions < len(ends):
        extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
        model = extractor.extract_model(["image"], [ends[convolutions]])
    onnx.save(model, file)


def seconds_by_runner(log) -> collections.Counter:
    """TensorRT's verbose log names the kind of kernel that it is about to time."""
    spent, current, write = collections.Counter(), ["start", time.perf_counter()], log.log

    def watching(level, message):
        if found := re.search(r"Timing Runner: .*\((\w+)\)", message):
            now = time.perf_counter()
            spent[current[0]] += now - current[1]
            current[:] = found[1], now
        write(level, message)

    log.log = watching
    return spent


def trial(name: str, file: Path, seconds: float) -> None:
    library, configure = load_tensorrt(), build._configure

    def configured(builder, recipe):
        config = configure(builder, recipe)
        for setting in name.split("+"):
            SETTINGS[setting](library.trt, builder, config)
        return config

    build._configure, spent = configured, seconds_by_runner(library.log)
    option = option_for("tensorrt", file, enable_fp16=True, use_cache=False, compare_backends=False)
    start, cpu = time.perf_counter(), time.process_time()
    with deployrt.Runtime(option) as runtime:
        took, cpu = time.perf_counter() - start, time.process_time() - cpu
        session = runtime._network.session
        shapes = {one.name: one.shape for one in runtime.inputs}
        with session.driver, closing(session.bind(shapes)) as binding:
            binding.enqueue()
            with closing(binding.stream.capture(binding.enqueue)) as graph:

                def replay():
                    for _ in range(REPLAYS):
                        graph.launch()
                    binding.stream.synchronize()

                ms = time_in_turns({"engine": replay}, seconds)["engine"].median_ms / REPLAYS
    report(name, build_s=took, cpu_s=cpu, engine_ms=ms, seconds_in=dict(spent.most_common(5)))


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("trials", nargs="+", help=f"of {', '.join(SETTINGS)}; + combines them")
    parser.add_argument("--convolutions", type=int, default=1000, help="build only the first N")
    parser.add_argument(
        "--file", type=Path, help="run one trial on this ONNX file, in this process"
    )
    args = parser.parse_args()
    if args.file:
        trial(args.trials[0], args.file, args.seconds)
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        network = Path(scratch, "network.onnx")
        first_layers(args.data, args.convolutions, network)
        for index, name in enumerate(args.trials):
            command = [sys.executable, sys.argv[0], name, "--file", network]
            subprocess.run(command, env={**os.environ, "CUDA_CACHE_PATH": f"{scratch}/{index}"})
