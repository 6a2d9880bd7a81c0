"""Running a Paddle model as a bare network on one backend."""

from contextlib import closing

from support.tiny_models import option_for

import deployrt


def run(model, backend, feeds):
    option = option_for(backend, model)
    for name, array in feeds.items():  # For the trial inference, where sizes are free.
        option.trt_option.set_shape(name, array.shape)
    with closing(deployrt.Runtime(option)) as runtime:
        return runtime.infer(feeds)
