import shutil
import tempfile

import pytest


@pytest.fixture(scope="package", autouse=True)
def ray_home(tmp_path_factory):
    """Keep Ray's token and logs out of the user's folders. Its sockets need a short path."""
    folder = tempfile.mkdtemp(prefix="ray")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_worker_niceness", "0")  # Or any other test would starve its workers.
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="package")
def model_folder(shared):
    pytest.importorskip("ray")
    return shared / "models/picodet_s_trained"


@pytest.fixture(scope="package")
def photos(shared, tmp_path_factory):
    """A folder of photos, with awkward names and one file that is not a photo."""
    folder = tmp_path_factory.mktemp("photos")
    paths = sorted((shared / "coco_val50/val2017").glob("*.jpg"))[:12]
    for number, path in enumerate(paths):
        shutil.copyfile(path, folder / f"{number:02} 图.jpg")
    (folder / "05 broken.jpg").write_text("not a photo")
    return folder
