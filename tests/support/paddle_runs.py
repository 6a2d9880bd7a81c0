"""Running a Paddle model as a bare network on one backend."""

from contextlib import closing

import deployrt
from deployrt.chain import CANDIDATES


def option_for(model, backend=None, weights=""):
    option = deployrt.RuntimeOption()
    option.set_model_path(str(model), str(weights))
    return CANDIDATES[backend].pin(option) if backend else option


def run(model, backend, feeds):
    option = option_for(model, backend)
    for name, array in feeds.items():  # For the trial inference, where sizes are free.
        option.trt_option.set_shape(name, array.shape)
    with closing(deployrt.Runtime(option)) as runtime:
        return runtime.infer(feeds)
