import shutil

import pytest
from release.recorded import FOLDER


@pytest.fixture(scope="module", autouse=True)
def among_the_recorded_files(tmp_path_factory):
    """In a copy, since loading and predicting may write beside them."""
    copy = shutil.copytree(FOLDER, tmp_path_factory.mktemp("release") / "0fe2993")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(copy)
        yield
