"""The advice for cards that we do not have. A stand-in driver names the card, and runs nothing."""

import ctypes
import json
import re
import shutil
import subprocess
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest
from support.tiny_models import scaling_model

import deployrt
from deployrt.cli import doctor, main
from deployrt.cuda import cards, installs, wheels
from deployrt.cuda.driver import GpuInfo
from deployrt.cuda.installs import GPU_EXTRAS, cure_for, fitting_install, misfits
from deployrt.cuda.nvrtc import compile_cubin
from deployrt.errors import BackendError, NoBackendError
from deployrt.extras import require

GTX_1080 = GpuInfo(0, "GeForce GTX 1080", (6, 1), 8 << 30, "13.0")
V100 = GpuInfo(0, "Tesla V100", (7, 0), 16 << 30, "12.4")
T4_OLD_DRIVER = GpuInfo(0, "Tesla T4", (7, 5), 16 << 30, "12.2")
H100 = GpuInfo(0, "H100", (9, 0), 80 << 30, "13.0")
ORIN = GpuInfo(0, "Orin", (8, 7), 8 << 30, "12.6")

# What each extra resolves to on Python 3.12.
CUDA_12 = {"cuda-bindings": "12.9.11", "nvidia-cuda-nvrtc-cu12": "12.9.86"}
ORT_12 = CUDA_12 | {"onnxruntime-gpu": "1.26.0", "nvidia-cudnn-cu12": "9.29.0.40"}
PASCAL = ORT_12 | {"nvidia-cudnn-cu12": "9.10.2.21"}
RESOLVED = {
    "cuda12": CUDA_12,
    "onnxruntime-cuda12": ORT_12,
    "tensorrt-cuda12": CUDA_12 | {"tensorrt-cu12": "11.4.0.106"},
    "tensorrt-rtx-cuda12": CUDA_12 | {"tensorrt-rtx-cu12": "1.7.1.116"},
    "pascal": PASCAL,
    "volta": PASCAL | {"tensorrt-cu12": "10.4.0"},
    "tensorrt": {"tensorrt-cu13": "11.4.0.106"},
}
CUDA_13 = {"cuda-bindings": "13.5.1", "nvidia-cuda-nvrtc": "13.5.79"}
ORT_13 = CUDA_13 | {"onnxruntime-gpu": "1.32.0", "nvidia-cudnn-cu13": "9.29.0.40"}
ALL_13, RTX_13 = ORT_13 | RESOLVED["tensorrt"], ORT_13 | {"tensorrt-rtx-cu13": "1.7.1.116"}
ALL_12 = ORT_12 | RESOLVED["tensorrt-cuda12"]


@pytest.fixture
def machine(monkeypatch):
    """Sets the card, the installed wheels and the platform. Returns the wheels, to be changed."""

    def make(gpu, packages=(), python=(3, 12), system="linux", cpu="x86_64", kernel="6.8.0"):
        installed = dict(packages)

        def version(name):
            if name not in installed:
                raise metadata.PackageNotFoundError(name)
            return installed[name]

        def requires(name):
            return [f'nvidia-cudnn-cu{12 if version(name) < "1.27" else 13}~=9.0; extra == "cudnn"']

        fake = {"version": version, "requires": requires}
        monkeypatch.setattr(wheels, "metadata", SimpleNamespace(**vars(metadata) | fake))
        for module in (wheels, installs):
            monkeypatch.setattr(
                module, "sys", SimpleNamespace(platform=system, version_info=python)
            )
        host = SimpleNamespace(machine=lambda: cpu, release=lambda: kernel)
        monkeypatch.setattr(installs, "platform", host)
        for module in ("cuda.cards", "cuda.nvrtc", "cli.doctor"):
            monkeypatch.setattr(f"deployrt.{module}.list_cards", lambda: [gpu] if gpu else [])
        monkeypatch.setattr("deployrt.cuda.devices.list_gpus", lambda: [gpu])
        return installed

    return make


@pytest.fixture
def diagnose(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_probe_apart", lambda name: doctor.Finding(name, True, ""))

    def run():
        main(["doctor", "--json"])
        report = json.loads(capsys.readouterr().out)
        return {one["name"]: one for one in report["system"] + report["wheels"]}

    return run


@pytest.mark.parametrize(
    ("gpu", "packages", "unfit", "extra"),
    [
        (GTX_1080, ALL_13, set(ALL_13), "pascal"),
        (GTX_1080, RTX_13, set(RTX_13), "pascal"),
        (GTX_1080, ALL_12, {"nvidia-cudnn-cu12", "tensorrt-cu12"}, "pascal"),
        (GTX_1080, RESOLVED["volta"], {"tensorrt-cu12"}, "pascal"),
        (V100, CUDA_13 | CUDA_12, {"nvidia-cuda-nvrtc"}, "cuda12"),
        (V100, ALL_13, set(ALL_13), "volta"),
        (V100, ALL_12, {"nvidia-cudnn-cu12", "tensorrt-cu12"}, "volta"),
        (V100, PASCAL | {"tensorrt-cu12": "10.5.0"}, {"tensorrt-cu12"}, "volta"),
        (T4_OLD_DRIVER, ALL_13, set(ALL_13), "tensorrt-cuda12"),
        (T4_OLD_DRIVER, RTX_13, set(RTX_13), "tensorrt-rtx-cuda12"),
        (H100, RTX_13, {"tensorrt-rtx-cu13"}, "tensorrt"),
    ],
)
def test_doctor_names_the_wheels_that_do_not_fit_and_its_cure_satisfies_it(
    machine, diagnose, gpu, packages, unfit, extra
):
    installed = machine(gpu, packages)
    found = diagnose()
    assert {name for name in set(packages) & set(found) if not found[name]["ok"]} == unfit
    assert not found["GPU 0"]["ok"]
    cure = found["GPU 0"]["cure"]
    chosen = re.search(r'pip install "\.\[(.*?)\]"', cure)[1].split(",")
    assert extra in chosen
    for names in re.findall(r"pip uninstall -y (.*?)\.", cure):
        for name in names.split():
            del installed[name]
    for name in chosen:
        installed |= RESOLVED[name]
    found = diagnose()
    assert all(found[name]["ok"] for name in ("GPU 0", *(set(installed) & set(found))))
    assert "packages" not in found


@pytest.mark.parametrize(
    ("gpu", "packages"),
    [
        (H100, ALL_13),
        (H100, ALL_12),
        (T4_OLD_DRIVER, ALL_12),
        (GTX_1080, PASCAL | {"tensorrt": "8.6.1"}),
        (ORIN, CUDA_12 | {"tensorrt": "10.3.0"}),
    ],
)
def test_what_works_is_not_refused(machine, gpu, packages):
    machine(gpu, packages)
    assert [misfits(extra, gpu) for extra in GPU_EXTRAS] == [[], [], []]


def test_doctor_sees_the_card_before_any_gpu_package_is_installed(machine, diagnose, monkeypatch):
    machine(GTX_1080)
    monkeypatch.setattr("deployrt.cuda.devices.list_gpus", lambda: require("not_there", "cuda"))
    found = diagnose()["GPU 0"]
    assert not found["ok"] and "GTX 1080" in found["detail"] and '".[cuda12]"' in found["cure"]


@pytest.mark.parametrize(
    ("gpu", "where", "extra", "said", "unsaid"),
    [
        (None, {}, "tensorrt", '".[tensorrt]"', "uninstall"),
        (GTX_1080, {}, "tensorrt", "use ONNX Runtime", "[tensorrt"),
        (V100, {"python": (3, 13)}, "tensorrt", "Python 3.12 or older", "[tensorrt"),
        (V100, {"system": "win32"}, "onnxruntime-gpu", "only TensorRT", "[onnx"),
        (GpuInfo(0, "K80", (3, 7), 1, "11.4"), {}, "cuda", "driver 525", "pip"),
        (GpuInfo(0, "GTX 970", (5, 2), 1, "12.4"), {}, "tensorrt", "use the CPU", "pip"),
        (None, {"system": "darwin"}, "onnxruntime-gpu", "macOS", "pip"),
        (H100, {"cpu": "aarch64"}, "onnxruntime-gpu", '".[onnxruntime-gpu]"', "needs"),
        (H100, {"cpu": "aarch64", "python": (3, 10)}, "onnxruntime-gpu", "Python 3.11", "pip"),
        (ORIN, {"cpu": "aarch64", "kernel": "5.15-tegra"}, "onnxruntime-gpu", "JetPack", "pip"),
        (None, {"cpu": "aarch64", "kernel": "5.15-tegra"}, "onnxruntime", "JetPack", "pip"),
        (ORIN, {"cpu": "aarch64", "kernel": "5.15-tegra"}, "tensorrt", "--system-site", "pip"),
    ],
)
def test_the_cure_for_a_missing_package(machine, gpu, where, extra, said, unsaid):
    machine(gpu, **where)
    with pytest.raises(BackendError) as failure, fitting_install(extra):
        require("not_there", extra)
    assert said in failure.value.cure and unsaid not in failure.value.cure


def test_the_cpu_wheel_has_to_go_first(machine):
    machine(H100, {"onnxruntime": "1.32.0"}, cpu="aarch64")
    assert cure_for(H100, "onnxruntime-gpu").startswith("First run pip uninstall -y onnxruntime.")


def test_onnx_runtime_is_refused_before_it_meets_a_card_that_it_lacks(machine, tmp_path):
    machine(GTX_1080, ORT_12)
    option = deployrt.RuntimeOption()
    option.set_model_path(scaling_model(tmp_path / "m.onnx"), "", deployrt.ModelFormat.ONNX)
    option.use_gpu()
    option.strict = True
    with pytest.raises(NoBackendError, match=r"cudnn-cu12 9\.29.* GeForce GTX 1080.*\[pascal\]"):
        deployrt.Runtime(option)


@pytest.mark.parametrize("gpu", [GTX_1080, V100, T4_OLD_DRIVER], ids=lambda gpu: gpu.name)
def test_real_nvrtc_compiles_for_the_card_or_names_the_one_that_does(machine, gpu):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    machine(gpu)
    source = "__global__ void nothing() {}"
    if nvrtc.nvrtcVersion()[1] == 12:
        assert compile_cubin(source, gpu.capability).startswith(b"\x7fELF")
    else:
        assert min(nvrtc.nvrtcGetSupportedArchs()[1]) == 75
        with pytest.raises(BackendError, match=r"NVRTC 13.*\[cuda12\]"):
            compile_cubin(source, gpu.capability)


STAND_IN = r"""
#include <stdio.h>
int cuInit(unsigned flags) { return flags; }
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int index) { *device = index + 5; return 0; }
int cuDeviceGetName(char *name, int size, int d) { snprintf(name, size, "Card %d", d); return 0; }
int cuDeviceTotalMem_v2(size_t *size, int device) { *size = (size_t)device << 32; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) {
  *value = which == MAJOR ? device + 1 : 6 - device;
  return which != MAJOR && which != MINOR;
}
"""


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("cc"), reason="needs cc")
def test_cards_are_read_through_the_drivers_c_interface(tmp_path, monkeypatch):
    names = pytest.importorskip("cuda.bindings.driver").CUdevice_attribute
    defines = [
        f"-D{part}={int(getattr(names, f'CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}'))}"
        for part in ("MAJOR", "MINOR")
    ]
    command = ["cc", "-shared", "-fPIC", *defines, "-o", tmp_path / "driver.so", "-xc", "-"]
    subprocess.run(command, input=STAND_IN, text=True, check=True)
    monkeypatch.setattr(cards, "load_libcuda", lambda: ctypes.CDLL(str(tmp_path / "driver.so")))
    assert cards.list_cards() == [
        GpuInfo(0, "Card 5", (6, 1), 5 << 32, "12.4"),
        GpuInfo(1, "Card 6", (7, 0), 6 << 32, "12.4"),
    ]


@pytest.mark.gpu
def test_the_real_driver_and_cuda_bindings_describe_the_same_cards():
    if not (found := cards.list_cards()):
        pytest.skip("needs an NVIDIA GPU")
    assert found == pytest.importorskip("deployrt.cuda.bindings").list_gpus()
