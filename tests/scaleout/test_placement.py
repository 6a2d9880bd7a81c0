import pytest

import deployrt
from deployrt.scaleout.placement import Placement, place

CPUS = [{"CPU": 8.0}, {"CPU": 3.0}, {"memory": 1.0}]
GPUS = [{"CPU": 8.0, "GPU": 2.0}, {"CPU": 8.0, "GPU": 1.0}]


@pytest.mark.parametrize(
    ("nodes", "settings", "workers", "files", "expected"),
    [
        (CPUS, {}, None, 100, Placement(5, 2, 2, 0)),
        (CPUS, {}, 1, 100, Placement(1, 8, 8, 0)),
        (CPUS, {}, None, 2, Placement(2, 4, 4, 0)),
        (CPUS, {}, 20, 100, Placement(20, 1, 0, 0)),
        (CPUS, {"cpu_thread_num": 1}, None, 100, Placement(11, 1, 1, 0)),
        (CPUS, {"cpu_thread_num": 16}, None, 100, Placement(1, 16, 8, 0)),
        ([{"CPU": 1.0}], {}, None, 100, Placement(1, 1, 1, 0)),
        ([{"memory": 1.0}], {}, 4, 100, Placement(4, 2, 2, 0)),
        (GPUS, {}, None, 100, Placement(8, 2, 2, 0)),
        (GPUS, {"device": deployrt.Device.GPU}, None, 100, Placement(3, 2, 0, 1)),
        (GPUS, {"backend": deployrt.Backend.TRT}, 7, 100, Placement(7, 2, 0, 0.333)),
        (CPUS, {"device": deployrt.Device.GPU}, None, 100, Placement(5, 2, 2, 0)),
    ],
)
def test_workers_fit_the_nodes(nodes, settings, workers, files, expected):
    assert place(nodes, deployrt.RuntimeOption(**settings), workers, files) == expected
