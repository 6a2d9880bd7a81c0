"""Whole jobs of the predict command beside their floors: folders of photos, and videos."""

import itertools
import mmap
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
from common import parser_with_data, photo, report
from support.tiny_models import option_for

from deployrt.bench.jobs import decoding_rate, files_of, measure_jobs

CASES = ("folder", "copies", "video", "videos", "video-copy", "gpu-decode")


def fill(folder: Path, originals: list[Path], count: int) -> Path:
    folder.mkdir()
    for number, original in enumerate(itertools.islice(itertools.cycle(originals), count)):
        shutil.copyfile(original, folder / f"{number}{original.suffix}")
    return folder


def film(path: Path, image: np.ndarray, frames: int) -> float:
    """Write 1080p H.264 in which the photo pans to and fro. Returns the encoder's rate."""
    scene = cv2.resize(image, (2160, 1080))
    views = (np.ascontiguousarray(scene[:, left : left + 1920]) for left in range(0, 240, 8))
    pan = [av.VideoFrame.from_ndarray(view, "bgr24").reformat(format="yuv420p") for view in views]
    start = time.perf_counter()
    with av.open(os.fspath(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"})
        codec = stream.codec_context
        codec.height, codec.width = 1080, 1920
        codec.thread_type = "AUTO"
        for number, frame in zip(range(frames), itertools.cycle(pan + pan[::-1])):
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return frames / (time.perf_counter() - start)


def ten_times(source: Path) -> Path:
    """The folder with ten links to each file, or the video ten times in a row."""
    longer = source.with_stem(f"{source.stem}-long")
    if source.is_dir():
        longer.mkdir()
        for turn, file in itertools.product(range(10), source.iterdir()):
            os.link(file, longer / f"{turn}-{file.name}")
        return longer
    with av.open(os.fspath(source)) as short, av.open(os.fspath(longer), "w") as container:
        stream = container.add_stream_from_template(video := short.streams.video[0])
        for turn in range(10):
            short.seek(0)
            for packet in filter(lambda one: one.size, short.demux(video)):
                packet.pts += turn * video.duration
                packet.dts += turn * video.duration
                packet.stream = stream
                container.mux(packet)
    return longer


def predict(*arguments) -> tuple[float, float]:
    """Pictures a second from the first line to the last, and the peak of memory in MB."""
    command = [sys.executable, "-m", "deployrt", "predict", *map(str, arguments), "--json", "-"]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        lines, start = len([process.stdout.readline()]), time.perf_counter()
        peak = sampled = 0.0
        while text := process.stdout.read1(1 << 20):
            lines, end = lines + text.count(b"\n"), time.perf_counter()
            if end > sampled + 0.05:  # The system's own peak would count this process's too.
                pages = Path(f"/proc/{process.pid}/statm").read_text().split()[1]
                peak, sampled = max(peak, int(pages) * mmap.PAGESIZE / 1e6), end
        if process.wait():
            log.seek(0)
            raise SystemExit(log.read().decode())
    return lines / (end - start), peak


def main(args, scratch: Path) -> None:
    model, image = str(args.data / "models" / args.model), photo(args.data)
    option = option_for(args.backend, enable_fp16=True, timing_cache_file=args.timing)
    engine = measure_jobs(model, option, image, args.seconds, [])["network_per_second"]
    photos = sorted(args.data.glob("coco_val50/val2017/*.jpg"))
    encoder = film(video := scratch / "one.mp4", image, args.frames)
    folder = fill(scratch / "photos", photos, args.images)
    third = fill(scratch / "third", photos, args.images // 3)
    videos = fill(scratch / "videos", [video], args.videos)
    jpeg, decoder, decoders = (decoding_rate(files_of(str(one))) for one in (third, video, videos))
    report("floors", engine=engine, jpeg=jpeg, decoder=decoder, decoders=decoders, encoder=encoder)
    common = "--model", model, "--backend", args.backend, *["--fp16"] * (args.backend == "tensorrt")
    lines, copies = (*common, "--no-save"), (*common, "--output", scratch / "copies")
    jobs = {
        "folder": [("", jpeg, folder, *lines)],
        "copies": [("", jpeg, third, *copies)],
        "video": [("", decoder, video, *lines)],
        "videos": [("", decoders, videos, *lines)],
        "video-copy": [("", encoder, video, *copies)],
        "gpu-decode": [
            (" folder", jpeg, folder, *lines, "--gpu-decode"),
            (" video", decoder, video, *lines, "--gpu-decode"),
            (" videos", decoders, videos, *lines, "--gpu-decode"),
        ],
    }
    if args.ten_times:
        longer = {one: ten_times(one) for one in (folder, third, video)}
        longer[videos] = fill(scratch / "videos-long", [longer[video]], args.videos)
    for case in args.cases or CASES:
        for kind, codec, source, *flags in jobs[case]:
            rate, peak = predict(longer[source] if args.ten_times else source, *flags)
            shares = {"of_engine": rate / engine, "of_codec": rate / codec}
            report(case + kind, per_second=rate, **shares, peak_mb=peak)


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--model", default="ppyoloe_plus_s", help="a folder in the data's models")
    parser.add_argument("--backend", default="tensorrt")
    parser.add_argument("--timing", default="", help="a TensorRT timing cache")
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--frames", type=int, default=1500)
    parser.add_argument("--videos", type=int, default=8)
    parser.add_argument("--ten-times", action="store_true", help="as long, to see memory grow")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_intermixed_args(), Path(scratch))
