"""Work for the builder's child process, which imports it by name."""

import time
from contextlib import nullcontext

from deployrt.errors import BackendError


def failing():
    raise BackendError("no kernel", "Try less.")


def holding(path):
    with open(path, "wb"):
        time.sleep(3600)


def with_rtx(model):
    from deployrt import RuntimeOption
    from deployrt.backends.base import LoadRequest
    from deployrt.backends.tensorrt import build_plan, load_tensorrt, make_recipe, rtx
    from deployrt.formats.open import open_source
    from deployrt.formats.store import ModelStore

    rtx.CAPABILITY = "SM75"
    request = LoadRequest(ModelStore(open_source(model)), RuntimeOption())
    return build_plan(make_recipe(request, load_tensorrt(), "any"), nullcontext(), "of a test")
