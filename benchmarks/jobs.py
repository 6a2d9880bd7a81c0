"""Whole jobs to JSON lines beside their floors: a folder of photos, one video, and several."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
from common import parser_with_data, photo, report
from support.tiny_models import option_for

from deployrt.bench.jobs import measure_jobs


def fill(folder: Path, originals: list[Path], count: int) -> Path:
    folder.mkdir()
    for number, original in enumerate(itertools.islice(itertools.cycle(originals), count)):
        shutil.copyfile(original, folder / f"{number}{original.suffix}")
    return folder


def film(path: Path, image: np.ndarray, frames: int) -> Path:
    """1080p H.264 in which the photo scrolls sideways."""
    scene = cv2.resize(image, (1920, 1080))
    with av.open(os.fspath(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.height, stream.width = scene.shape[:2]
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(np.roll(scene, 6 * number, axis=1), "bgr24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--model", default="ppyoloe_plus_s", help="a folder in the data's models")
    parser.add_argument("--backend", default="tensorrt")
    parser.add_argument("--timing", default="", help="a TensorRT timing cache")
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--frames", type=int, default=1500)
    parser.add_argument("--videos", type=int, default=8)
    args = parser.parse_args()
    option = option_for(args.backend, enable_fp16=True, timing_cache_file=args.timing)
    image, photos = photo(args.data), sorted(args.data.glob("coco_val50/val2017/*.jpg"))
    with tempfile.TemporaryDirectory() as scratch:
        video = film(Path(scratch, "one.mp4"), image, args.frames)
        sources = {
            "folder": fill(Path(scratch, "photos"), photos, args.images),
            "video": video,
            "videos": fill(Path(scratch, "videos"), [video], args.videos),
        }
        model, paths = str(args.data / "models" / args.model), list(map(str, sources.values()))
        figures = measure_jobs(model, option, image, args.seconds, paths)
    for case, job in zip(sources, figures.pop("jobs"), strict=True):
        del job["source"]
        report(case, **job, **figures)
