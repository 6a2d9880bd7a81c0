"""A quantised model against its original: mAP and the time of a frame, on each backend.

    python benchmarks/int8.py MODEL QUANTISED.onnx --coco coco_val50 --threads 2
    python benchmarks/int8.py MODEL QUANTISED.onnx --coco coco_val50 --backends tensorrt --fp16

The folder holds val2017/ and one file in annotations/. If QUANTISED.onnx is missing, it is made
with the default settings, which calibrate on every second image and read no annotations.
On TensorRT the original runs in FP16, and elsewhere in FP32.
"""

import argparse
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import cv2

import deployrt
from deployrt.bench.clock import time_in_turns
from deployrt.chain import CANDIDATES
from deployrt.chain.processor import processor
from deployrt.jobs import evaluate_model

FLAGS = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8", "avx512_bf16", "amx_bf16")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("quantised", type=Path)
    parser.add_argument("--coco", type=Path, required=True)
    parser.add_argument("--backends", nargs="+", default=["openvino", "onnxruntime"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=5, help="for each model; 0 times none")
    parser.add_argument("--fp16", action="store_true", help="on a GPU, for INT8's float layers")
    parser.add_argument("--bf16", action="store_true", help="also the original in BF16")
    parser.add_argument("--alone", action="store_true", help="leave the original out")
    parser.add_argument("--no-map", action="store_true")
    parser.add_argument("--no-compare", action="store_true", help="with another backend, at load")
    parser.add_argument("--timing-cache", default="", help="TensorRT's")
    args = parser.parse_args()
    print("CPU flags:", *(flag for flag in FLAGS if flag in " ".join(processor()).split()))
    if not args.quantised.exists():
        from deployrt.quantize import quantize_model

        option = deployrt.RuntimeOption(cpu_thread_num=args.threads)
        print(quantize_model(args.model, args.coco / "val2017", args.quantised, option=option))
    for backend in args.backends:
        compare(args, backend)


def compare(args, backend):
    images, (annotations,) = args.coco / "val2017", (args.coco / "annotations").glob("*.json")
    usual = "fp16" if backend == "tensorrt" else None
    rows = [(args.model, usual)] * (not args.alone) + [(args.quantised, "int8")]
    rows += [(args.model, "bf16")] * (args.bf16 and backend == "openvino")
    with ExitStack() as stack:
        models = []
        for file, precision in rows:
            option = deployrt.RuntimeOption(cpu_thread_num=args.threads, precision=precision)
            option.compare_backends = not args.no_compare
            option.trt_option.enable_fp16 = args.fp16
            option.trt_option.timing_cache_file = args.timing_cache
            model = stack.enter_context(deployrt.load(file, CANDIDATES[backend].pin(option)))
            models.append(model)
            print(model.report.chosen, flush=True)
            if not args.no_map:
                found = evaluate_model(model, images, annotations).metrics["map"]
                print(f"  mAP {found:.4f}", flush=True)
        if args.seconds:
            frame = cv2.imread(str(min(images.glob("*.jpg"))))
            named = {model.report.chosen.precision: model for model in models}
            show(
                "a frame", {name: partial(one.predict, frame) for name, one in named.items()}, args
            )
            if backend == "tensorrt":
                stages = (one.stages(one.accept(frame), one.settings_for()) for one in models)
                networks = (stack.enter_context(one)["network"] for one in stages)
                show("the engine", dict(zip(named, networks, strict=True)), args)


def show(what, tasks, args):
    timings = time_in_turns(tasks, args.seconds)
    first = next(iter(timings.values())).median_ms
    for name, timing in timings.items():
        print(f"  {name}, {what}: {timing.median_ms:.3f} ms, {first / timing.median_ms:.2f}x")


if __name__ == "__main__":
    main()
