import gc
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.backends import options_or_skip
from support.tiny_models import blotches

import deployrt
from deployrt.errors import StateError


@pytest.mark.parametrize("cloned", [False, True])
def test_eight_threads_equal_the_serial_results(model, cloned):
    images = [blotches(40 + 9 * seed, 90, seed) for seed in range(8)]
    expected = [model.predict(image) for image in images]

    def work(image):
        mine = model.clone() if cloned else model
        return [mine.predict(image), *mine.stream([image] * 3), *mine.batch_predict([image] * 2)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, images)) == [[result] * 6 for result in expected]


def test_loading_in_one_thread_and_predicting_in_another(any_option, detector_file):
    with ThreadPoolExecutor(1) as pool:
        model = pool.submit(deployrt.YOLOv8, detector_file, any_option()).result()
    with ThreadPoolExecutor(1) as pool, model:
        assert pool.submit(model.predict, blotches()).result() == model.predict(blotches())


def test_use_after_close_is_an_error_and_a_clone_lives_on(model):
    image = blotches()
    expected, twin, results = model.predict(image), model.clone(), model.stream([image] * 9)
    next(results)
    model.close()
    model.close()
    for use in (
        lambda: model.predict(image),
        lambda: model.batch_predict([]),
        model.clone,
        results.__next__,
    ):
        with pytest.raises(StateError, match="closed"):
            use()
    with twin:
        assert twin.predict(image) == expected


@pytest.mark.parametrize("closes", [True, False], ids=["closed", "dropped"])
def test_fifty_cycles_leak_no_device_memory(gpu_model, detector_file, closes):
    driver, free = gpu_model._pipeline.driver, []
    # The first fifty let pools fill: with ONNX Runtime one grows once, by 2 MB, in cycle 33.
    for cycle in range(100):
        model = deployrt.YOLOv8(detector_file, gpu_model.runtime_option)
        model.batch_predict([blotches(700, 900)] * 2)
        model.close() if closes else None
        del model
        if cycle in (49, 99):
            gc.collect()
            with driver:
                free.append(driver.free_memory())
    assert free[1] >= free[0]


def run_program(source, *arguments):
    tests = Path(__file__).parents[1]
    start = f"import sys; sys.path.insert(0, {str(tests)!r})\nimport os, deployrt\n"
    start += "from support.tiny_models import *\n"
    command = [sys.executable, "-c", start + textwrap.dedent(source), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_fifty_cycles_leak_no_memory_threads_or_files(backend, tmp_path):
    options_or_skip(backend)
    program = """
        weight = np.ones((512, 512, 2, 2), np.float32)  # 4 MB
        conv = helper.make_node("Conv", ["x", "w"], ["y"])
        tensors = {"x": [1, 512, 2, 2]}, {"y": [1, 512, 1, 1]}
        file = save_model(sys.argv[2], [conv], *tensors, w=weight)
        closed = []
        for cycle in range(60):
            closed.append(deployrt.Runtime(option_for(sys.argv[1], file)))
            closed[-1].close()
            if cycle in (9, 59):
                pages = int(open("/proc/self/statm").read().split()[1])
                handles = (len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd"))
                print(pages * 4096 >> 20, *handles)
    """
    lines = run_program(program, backend, tmp_path / "m.onnx").splitlines()
    before, after = ([int(word) for word in line.split()] for line in lines)
    assert after[0] - before[0] < 25  # One copy of the weights a cycle would be 200 MB.
    assert after[1] <= before[1] and after[2] <= before[2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    "backend",
    [
        "openvino",
        "onnxruntime",
        *(pytest.param(b, marks=pytest.mark.gpu) for b in ("tensorrt", "onnxruntime-cuda")),
    ],
)
def test_a_forked_child_gets_an_error_and_exits_cleanly(backend, detector_file):
    options_or_skip(backend)
    program = """
        model = deployrt.YOLOv8(sys.argv[2], option_for(sys.argv[1]))
        expected = model.predict(blotches())
        if os.fork() == 0:
            try:
                model.predict(blotches())
            except deployrt.StateError as error:
                print(error, flush=True)
            model.close()
            del model
            sys.exit(0)
        print("child", os.wait()[1], "parent", model.predict(blotches()) == expected)
    """
    output = run_program(program, backend, detector_file)
    assert "forked" in output and "child 0 parent True" in output


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["tensorrt", "onnxruntime-cuda"])
@pytest.mark.parametrize("driver", ["cuda-bindings", "pycuda"])
def test_a_program_with_its_own_pycuda_context(backend, driver, detector_file):
    options_or_skip(f"{backend}+{driver}")
    pytest.importorskip("pycuda", reason="needs a GPU and pycuda")
    program = """
        import pycuda.autoinit, pycuda.driver, pycuda.gpuarray
        from concurrent.futures import ThreadPoolExecutor
        model = deployrt.YOLOv8(sys.argv[3], option_for(sys.argv[1], cuda_driver=sys.argv[2]))
        image = blotches()
        expected, theirs = model.predict(image), pycuda.gpuarray.to_gpu(image)
        assert len(expected)
        assert ThreadPoolExecutor(1).submit(model.predict, image).result() == expected
        assert model.predict(theirs) == expected == next(model.stream([theirs]))
        model.close()
        assert pycuda.driver.Context.get_current() == pycuda.autoinit.context
        assert (theirs.get() == image).all()
    """
    run_program(program, backend, driver, detector_file)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_loading_in_a_forked_child_does_not_hang(detector_file):
    options_or_skip("onnxruntime")
    program = """
        expected = deployrt.YOLOv8(sys.argv[1]).predict(blotches())
        if os.fork() == 0:
            model = deployrt.YOLOv8(sys.argv[1])
            assert_same_detections(model.predict(blotches()), expected)
            print(model.report, flush=True)
            sys.exit(0)
        print("child", os.wait()[1])
    """
    output = run_program(program, detector_file)
    assert "forked" in output and "onnxruntime: works" in output and "child 0" in output


def test_a_warm_start_loads_no_graph_library_and_no_telemetry(detector_file):
    program = "import deployrt, sys; deployrt.YOLOv8(sys.argv[1]); print(*sys.modules)"
    for _ in range(2):
        loaded = subprocess.check_output([sys.executable, "-c", program, detector_file], text=True)
    assert "openvino" in loaded.split()
    assert not {"onnx", "onnx_ir", "openvino_telemetry"} & set(loaded.split())
