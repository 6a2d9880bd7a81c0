import numpy as np
import pytest
from support.device_kernels import workbench
from support.tiny_models import assert_same_detections, blotches

import deployrt
from deployrt.cuda.arrays import from_dlpack
from deployrt.errors import BackendError, InputError
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, Permute, Resize
from deployrt.ops.staging import Copier


class GpuArray:
    """Describes a copy of ``base`` at ``pointer`` as ``view`` looks at the original."""

    def __init__(self, pointer, base, view):
        start = pointer + view.ctypes.data - base.ctypes.data
        self.__cuda_array_interface__ = {**view.__array_interface__, "data": (start, False)}


def test_a_frame_is_one_upload_and_no_download(gpu_model, monkeypatch):
    assert "on the GPU" in gpu_model.pipeline
    image, copies = blotches(), []
    gpu_model.predict(image)
    lane = gpu_model._pipeline.lanes.idle[-1]
    kind, lane._graph, lane._capturable, graph = type(lane.stream), None, False, lane._graph
    upload, download = kind.upload, kind.download
    monkeypatch.setattr(
        kind, "upload", lambda s, to, a: copies.append(a.nbytes) or upload(s, to, a)
    )
    monkeypatch.setattr(
        kind, "download", lambda s, a, at: copies.append(a.nbytes) or download(s, a, at)
    )
    gpu_model.predict(image)
    lane._graph = graph
    (up,) = copies
    assert image.nbytes < up < image.nbytes + 1024


def test_one_graph_serves_every_size_and_threshold(gpu_model):
    (lane,) = gpu_model._pipeline.lanes.idle
    graph = lane._graph
    records = gpu_model.runtime.backend == "tensorrt" and "pycuda" not in gpu_model.pipeline
    assert (graph is not None) == records
    for size, threshold in (((50, 70), 0.1), ((300, 200), 0.4)):
        gpu_model.predict(blotches(*size), threshold)
    assert gpu_model._pipeline.lanes.idle == [lane] and lane._graph is graph


def test_gpu_arrays_of_any_strides(gpu_model):
    image = np.dstack([blotches(90, 120), blotches(90, 120, 1)[..., 0]])
    views = [image, image[..., :3], image[5:-9, 7:, 2::-1], image[::-1, ::2], image[..., 1]]
    with workbench(gpu_model._pipeline.driver) as (_, put):
        pointer = put(image)
        arrays = [GpuArray(pointer, image, view) for view in views]
        expected = gpu_model.batch_predict(views)
        assert [gpu_model.predict(array) for array in arrays] == expected
        assert list(gpu_model.stream(arrays)) == expected
        assert gpu_model.batch_predict([arrays[0], views[1]]) == expected[:2]
        for bad in (image.transpose(2, 0, 1), image.view(np.float32), image[:0]):
            with pytest.raises(InputError):
                gpu_model.predict(GpuArray(pointer, image, bad))


def test_a_decoder_may_reuse_its_gpu_buffer(gpu_model):
    images = [blotches(seed=seed) for seed in range(6)]
    with workbench(gpu_model._pipeline.driver) as (stream, put):
        pointer = put(images[0])

        def decoder():
            for image in images:
                stream.upload(pointer, image)
                stream.synchronize()
                yield GpuArray(pointer, image, image)

        assert list(gpu_model.stream(decoder())) == gpu_model.batch_predict(images)
        assert gpu_model.batch_predict(decoder()) == gpu_model.batch_predict(images)


def test_a_gpu_array_is_refused_by_a_cpu_model(cpu_model):
    image = blotches()
    with pytest.raises(InputError, match="on the GPU"):
        cpu_model.predict(GpuArray(0, image, image))


def test_dlpack_capsules_are_read():
    view = blotches()[2:, ::2]
    array = from_dlpack(view.__dlpack__())
    assert array[:4] == (view.ctypes.data, view.shape, view.strides, "uint8")


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_arrays_still_being_written_on_another_stream(gpu_model, library):
    if "emulated" in gpu_model.pipeline:
        pytest.skip("needs a GPU")
    module = pytest.importorskip(library, reason=f"needs a GPU and {library}")
    image = blotches(300, 400)
    expected = gpu_model.predict(image)
    place = (
        (lambda array: module.from_numpy(array).cuda()) if library == "torch" else module.asarray
    )
    ready, frame, busy = place(image), place(image * 0), place(np.zeros(1 << 27, np.float32))
    side = module.cuda.Stream() if library == "torch" else module.cuda.Stream(non_blocking=True)
    with module.cuda.stream(side) if library == "torch" else side:
        for _ in range(50):
            busy += 1
        frame += ready
        assert gpu_model.predict(frame) == expected


def test_an_interpolation_that_the_kernel_lacks_is_done_on_the_host(gpu_model, cpu_model):
    steps = (Resize((64, 64), False, 3), NormalizeImage((0,) * 3, (1,) * 3), Permute())
    with cpu_model.clone() as cpu:
        gpu_model.preprocessing = cpu.preprocessing = Preprocessing(steps)
        assert "on the GPU" in gpu_model.pipeline
        assert_same_detections(gpu_model.predict(blotches(99, 150)), cpu.predict(blotches(99, 150)))


def test_without_a_compiler_the_cpu_takes_over_and_says_so(
    gpu_option, detector_file, monkeypatch, caplog
):
    def missing(*arguments, **defines):
        raise BackendError("NVRTC cannot be loaded")

    monkeypatch.setattr("deployrt.ops.image.cuda.load_kernels", missing)
    with pytest.raises(BackendError, match="NVRTC"):
        deployrt.YOLOv8(detector_file, gpu_option())
    with deployrt.YOLOv8(detector_file, gpu_option(strict=False)) as model:
        assert len(model.predict(blotches())) and "on the CPU" in model.pipeline
    assert "NVRTC cannot be loaded" in caplog.text


@pytest.mark.parametrize("size", [5, 70_001, (1 << 20) + 1, 7_000_003, 70_000_003])
def test_the_parallel_copy_announces_only_finished_parts(size):
    copier = Copier()
    for seed in range(10 if size < 1e7 else 2):
        source = np.random.default_rng(seed).integers(0, 256, size, np.uint8)
        target, finished = np.zeros(size + 1, np.uint8), []

        def check(end, source=source, target=target, finished=finished):
            finished.append(np.array_equal(target[end - 4096 : end], source[end - 4096 : end]))

        copier.copy(target[:size], source, check)
        assert np.array_equal(target[:size], source) and target[size] == 0 and all(finished)
    copier.close()
