"""Running each CUDA kernel file on its own, from and to host arrays."""

from contextlib import ExitStack, closing, contextmanager

import numpy as np

from deployrt.cache import Cache, cache_root
from deployrt.ops.image.cuda import DevicePreprocess, Frame
from deployrt.ops.nms.cuda import DeviceNms
from deployrt.ops.nms.mapping import BoxMapping


@contextmanager
def workbench(driver):
    """A stream, and a function that puts an array on the device."""
    with driver, ExitStack() as owned:
        stream = owned.enter_context(closing(driver.create_stream()))

        def put(array):
            pointer = owned.enter_context(closing(driver.allocate(array.nbytes))).pointer
            stream.upload(pointer, np.ascontiguousarray(array))
            stream.synchronize()
            return pointer

        yield stream, put


@contextmanager
def prepared_nms(driver, layout, outputs, settings, mapping=None):
    """The stream, a function that queues NMS on it, and the kernels' owner."""
    with workbench(driver) as (stream, put):
        placed = [(put(output), output.shape) for output in outputs]
        cache, dtype = Cache(cache_root()), outputs[0].dtype
        with closing(DeviceNms(driver, cache, stream, layout, placed, dtype, settings)) as nms:
            block = put(np.zeros(nms.block_size, np.uint8))
            packed = nms.pack(block, settings, [mapping or BoxMapping()] * len(outputs[0]))
            stream.upload(block, np.frombuffer(packed, np.uint8))
            yield stream, lambda: nms.enqueue(block), nms


def device_nms(driver, layout, outputs, settings, mapping=None, runs=1):
    with prepared_nms(driver, layout, outputs, settings, mapping) as (_, enqueue, nms):
        for _ in range(runs):
            enqueue()
        return nms.collect(len(outputs[0]))


def device_preprocess(driver, preprocessing, images, dtype=np.float32):
    """The tensor, im_shape and scale_factor."""
    places = [preprocessing.geometry(*image.shape[:2]) for image in images]
    canvas, batch = places[0].canvas, len(images)
    shape = (batch, 3, *canvas) if preprocessing.channels_first else (batch, *canvas, 3)
    results = [np.full(shape, np.nan, dtype), *np.full((2, batch, 2), np.nan, np.float32)]
    with workbench(driver) as (stream, put):
        kernel = DevicePreprocess(
            driver, Cache(cache_root()), stream, preprocessing.plan, batch, canvas, np.dtype(dtype)
        )
        frames = [
            Frame(put(image), image.shape[:2], (3 * image.shape[1], 3, 1), place)
            for image, place in zip(images, places, strict=True)
        ]
        pointers = [put(result) for result in results]
        kernel.enqueue(put(np.frombuffer(kernel.pack(frames), np.uint8)), *pointers)
        for result, pointer in zip(results, pointers, strict=True):
            stream.download(result, pointer)
        stream.synchronize()
    return results
