"""Has real Paddle save and run each case: ``python -m support.paddle_export FOLDER``.

It is a process of its own because Paddle loads its own copies of OpenVINO and TBB.
"""

import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import paddle
from support.paddle_cases import CASES


def export(case, folder):
    random = np.random.default_rng(0)
    feeds = {
        name: random.normal(0, 2, given).astype(np.float32) if isinstance(given, tuple) else given
        for name, given in case.inputs.items()
    }
    program, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(program, startup):
        inputs = [
            paddle.static.data(
                name,
                [-1 if axis in case.free else size for axis, size in enumerate(array.shape)],
                array.dtype.name,
            )
            for name, array in feeds.items()
        ]
        made = case.build(paddle, *inputs)
        outputs = list(made) if isinstance(made, list | tuple) else [made]
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        results = executor.run(program, feeds, outputs, return_numpy=False)
        paddle.static.save_inference_model(
            str(folder / "model"), inputs, outputs, executor, program=program
        )
    np.savez(folder / "feeds.npz", **feeds)
    np.savez(folder / "results.npz", *map(np.array, results))


def main(root):
    paddle.enable_static()
    paddle.seed(0)
    for file_format, guard in (("json", nullcontext), ("pdmodel", paddle.pir_utils.OldIrGuard)):
        with guard():
            for name, case in CASES.items():
                if file_format in case.formats:
                    export(case, root / f"{name}.{file_format}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
