"""TensorRT 8.5 to 11, and TensorRT-RTX."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from deployrt.backends.base import Builds, LoadRequest, Session
from deployrt.backends.tensorrt.aside import build_aside
from deployrt.backends.tensorrt.build import build_plan
from deployrt.backends.tensorrt.engine import Engine
from deployrt.backends.tensorrt.recipe import Recipe, make_recipe
from deployrt.backends.tensorrt.saved import Engines
from deployrt.backends.tensorrt.session import TensorRTSession
from deployrt.backends.tensorrt.storage import load_or_build
from deployrt.cuda.devices import open_driver
from deployrt.cuda.driver import Driver
from deployrt.cuda.installs import fitting_install
from deployrt.cuda.tensorrt import TensorRT, load_tensorrt
from deployrt.formats.engine import EngineSource


def probe(gpu: bool) -> str:
    with fitting_install("tensorrt"):
        version = load_tensorrt().version
        open_driver()
    return version


def load(request: LoadRequest, gpu: bool) -> Session:
    store = request.store
    library, driver = _open(request)
    load_plan = partial(Engine, library, driver, store)
    if isinstance(store.source, EngineSource):
        engine = load_plan(store.source.read()[1])
        return TensorRTSession(engine, store.info, "as built", "prebuilt engine")
    recipe = _recipe(request, library, driver)

    def build(why: str) -> bytes:
        # Python may end under a daemon thread, and TensorRT 8 would then abort the process.
        may_be_left = library.is_series_8 and threading.current_thread().daemon
        if request.wanted is None and not may_be_left:
            return build_plan(recipe, driver, why)
        portable = replace(request, sample=None, wanted=None)
        wanted = request.wanted or (lambda: True)
        return build_aside(partial(_build, portable, why), store.source.name, wanted)

    must_not_wait = recipe.option.build_in_background and request.wanted is None
    engine, origin = load_or_build(recipe, None if must_not_wait else build, load_plan)
    if not store.is_quantised:
        return TensorRTSession(engine, store.info, recipe.precision, origin)
    floats = "fp16" if recipe.precision.endswith("fp16") else "fp32"
    session = TensorRTSession(engine, store.info, floats, f"{origin}, floats in {floats.upper()}")
    if engine.integer_layers[1]:
        session.note_integers(*engine.integer_layers)
    else:
        session.precision = "int8"
        session.detail += ", which does not tell how many layers are INT8"
    return session


def builds(request_for: Callable[[int], LoadRequest]) -> Builds:
    library, driver = _open(request_for(1))
    return Engines(lambda batch: _recipe(request_for(batch), library, driver), driver.gpu.memory)


def _open(request: LoadRequest) -> tuple[TensorRT, Driver]:
    option = request.option
    with fitting_install("tensorrt", option.device_id):
        library = load_tensorrt()
        library.log.shows_info = option.trt_option.enable_log_info
        return library, open_driver(option.device_id, option.cuda_driver)


def _recipe(request: LoadRequest, library: TensorRT, driver: Driver) -> Recipe:
    return make_recipe(request, library, f"{driver.gpu.name} (SM {driver.gpu.capability})")


def _build(request: LoadRequest, why: str) -> bytes:
    library, driver = _open(request)
    return build_plan(_recipe(request, library, driver), driver, why)
