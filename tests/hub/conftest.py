import pytest
from support.file_server import mirror


@pytest.fixture(autouse=True)
def server():
    """Automatic, so that no test here can reach a real host."""
    with mirror() as running:
        yield running
