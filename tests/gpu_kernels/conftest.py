import pytest
from support.emulated_gpu import REAL_DRIVERS, driver_or_skip


@pytest.fixture(scope="module", params=["emulated", *REAL_DRIVERS])
def driver(request):
    return driver_or_skip(request.param)
