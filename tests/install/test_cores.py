"""Affinity is real here. Setting a quota needs root, so those are copies of what Linux shows."""

import os
import subprocess
import sys

import pytest
from support.tiny_models import scaling_model

from deployrt import cores

V2_MOUNT = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1_MOUNT = "41 36 0:35 {} /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct"
SERVICE = "system.slice/a:b.service"


def v1(folder, allowed):
    return {
        f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": allowed,
        f"cpu,cpuacct/{folder}/cpu.cfs_period_us": 100000,
    }


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Eight cores, whose two threads each are numbered n and n + 8."""

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")

    def make(groups="0::/", mount=V2_MOUNT, limits=(), allowed=range(16)):
        write("proc/self/cgroup", groups)
        write("proc/self/mountinfo", f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}")
        for name, text in dict(limits).items():
            write(f"sys/fs/cgroup/{name}", text)
        for cpu in range(16):
            topology = f"sys/devices/system/cpu/cpu{cpu}/topology"
            write(f"{topology}/thread_siblings_list", f"{cpu % 8},{cpu % 8 + 8}")
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(allowed), raising=False)

    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(cores, "_ROOT", tmp_path)
    cores.quota.cache_clear()
    yield make
    cores.quota.cache_clear()


@pytest.mark.parametrize(
    ("groups", "mount", "limits", "expected"),
    [
        ("0::/", V2_MOUNT, {"cpu.max": "250000 100000"}, 3),
        ("0::/", V2_MOUNT, {"cpu.max": "1000 100000"}, 1),
        ("0::/", V2_MOUNT, {"cpu.max": "max 100000"}, 16),
        ("0::/", V2_MOUNT, {"cpu.max": "6400000 100000"}, 16),
        (f"0::/{SERVICE}", V2_MOUNT, {f"{SERVICE}/cpu.max": "100000 50000"}, 2),
        (
            f"0::/{SERVICE}",
            V2_MOUNT,
            {f"{SERVICE}/cpu.max": "600000 100000", "system.slice/cpu.max": "400000 100000"},
            4,
        ),
        ("0::/user.slice", V2_MOUNT, {"system.slice/cpu.max": "100000 100000"}, 16),
        ("4:cpu,cpuacct:/docker/1f\n0::/", V1_MOUNT.format("/docker/1f"), v1(".", 200000), 2),
        ("4:cpu,cpuacct:/job\n3:cpuset:/other", V1_MOUNT.format("/"), v1("job", 500000), 5),
        ("4:cpu,cpuacct:/", V1_MOUNT.format("/"), v1(".", -1), 16),
        ("", "", {}, 16),
    ],
)
def test_quotas(machine, groups, mount, limits, expected):
    machine(groups, mount, limits)
    assert cores.usable_cores() == expected
    assert cores.backend_threads() == (0 if expected == 16 else expected)


@pytest.mark.parametrize(
    ("allowed", "quota", "usable", "threads"),
    [([0, 1, 8, 9], 9, 4, 2), ([4, 5, 6], 9, 3, 3), ([4, 5, 6], 2, 2, 2), (range(16), 12, 12, 8)],
)
def test_the_tighter_of_affinity_and_quota_holds(machine, allowed, quota, usable, threads):
    machine(limits={"cpu.max": f"{quota}00000 100000"}, allowed=allowed)
    assert (cores.usable_cores(), cores.backend_threads()) == (usable, threads)


def test_library_pools_follow_the_quota_unless_the_user_set_them(machine, monkeypatch):
    machine(limits={"cpu.max": "300000 100000"})
    monkeypatch.setattr(os, "environ", {"OPENBLAS_NUM_THREADS": "7"})
    cores.limit_library_pools()
    assert os.environ == {"OPENBLAS_NUM_THREADS": "7", "OPENCV_FOR_THREADS_NUM": "3"}


ON_ONE_CORE = """
import os, sys
core = min(os.sched_getaffinity(0))
os.sched_setaffinity(0, {core})
import deployrt
runtimes = []
for backend, mode in (("ort", 0), ("ort", 1), ("openvino", 0)):
    option = deployrt.RuntimeOption()
    option.set_model_path(sys.argv[1], model_format=deployrt.ModelFormat.ONNX)
    getattr(option, f"use_{backend}_backend")()
    option.strict, option.ort_option.execution_mode = True, mode
    runtimes.append(deployrt.Runtime(option))
used = set().union(*(os.sched_getaffinity(int(task)) for task in os.listdir("/proc/self/task")))
print(sorted(used - {core}))
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="affinity needs Linux")
def test_no_thread_of_a_backend_leaves_the_cores_it_was_given(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.delenv("ORT_INTRA_OP_NUM_THREADS")  # With one thread it could not fail.
    command = [sys.executable, "-c", ON_ONE_CORE, scaling_model(tmp_path / "m.onnx")]
    assert subprocess.check_output(command, text=True).strip() == "[]"
