"""TensorRT 8.5 to 11, and TensorRT-RTX."""

from __future__ import annotations

from functools import partial

from deployrt.backends.base import LoadRequest, Session
from deployrt.backends.tensorrt.build import build_plan
from deployrt.backends.tensorrt.engine import Engine
from deployrt.backends.tensorrt.recipe import make_recipe
from deployrt.backends.tensorrt.session import TensorRTSession
from deployrt.backends.tensorrt.storage import load_or_build
from deployrt.cuda.devices import open_driver
from deployrt.cuda.tensorrt import load_tensorrt
from deployrt.formats.engine import EngineSource


def probe(gpu: bool) -> str:
    version = load_tensorrt().version
    open_driver()
    return version


def load(request: LoadRequest, gpu: bool) -> Session:
    option, model = request.option, request.store
    library = load_tensorrt()
    library.log.shows_info = option.trt_option.enable_log_info
    driver = open_driver(option.device_id, option.cuda_driver)
    if isinstance(model.source, EngineSource):
        engine = Engine(library, driver, model.source.read()[1])
        return TensorRTSession(engine, model.info, "as built", "prebuilt engine")
    recipe = make_recipe(request, library, f"{driver.gpu.name} (SM {driver.gpu.capability})")
    engine, origin = load_or_build(
        recipe, partial(build_plan, recipe, driver), partial(Engine, library, driver)
    )
    return TensorRTSession(engine, model.info, recipe.precision, origin)
