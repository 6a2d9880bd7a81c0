"""Every Paddle model of the test data gives Paddle Inference's detections on every CPU backend."""

import importlib.util
import shutil

import numpy as np
import pytest
from support.one_paddle import reusing_paddle_processes
from support.parity import assert_parity, expected_rows

import deployrt
from deployrt.chain import CANDIDATES

BACKENDS = [name for name, one in CANDIDATES.items() if one.device == deployrt.Device.CPU]
MODELS = {
    "ppyoloe_small": "PPYOLOE",
    "ppyoloe_plus_s": "PPYOLOE",
    "ppyoloe_crn_l_300e_coco": "PPYOLOE",
    "ppyolo_dcn_small": "PPYOLO",
    "ppyolo_r50vd_dcn_1x_coco": "PPYOLO",
    "picodet_s_trained": "PicoDet",
    "picodet_s_trained_onnx": "PicoDet",
    "ppyoloe_small.paddle3": "PPYOLOE",
    "ppyoloe_small.swish_beta": "PPYOLOE",
    "ppyoloe_small.exclude_nms": "PPYOLOE",
    "ppyoloe_small.exclude_post_process": "PPYOLOE",
    "ppyoloe_plus_s.swish_beta": "PPYOLOE",
    "ppyoloe_crn_l_300e_coco.third_party": "PPYOLOE",
}
JUDGED = (  # On every backend.
    "ppyoloe_small",
    "ppyoloe_small.paddle3",
    "ppyolo_dcn_small",
    "picodet_s_trained",
    "picodet_s_trained_onnx",
)
CASES = [
    (name, backend)
    for name in MODELS
    for backend in BACKENDS
    if not (name.endswith("_onnx") and backend == "paddle")
]


@pytest.fixture(scope="module", autouse=True)
def one_paddle():
    with reusing_paddle_processes():
        yield


@pytest.fixture(scope="module")
def folder_of(shared, tmp_path_factory):
    unpacked = tmp_path_factory.mktemp("archives")

    def find(name):
        archive = shared / "models" / f"{name}.tgz"
        if not archive.exists():
            return shared / "models" / ("graphs" if "." in name else "") / name
        if not (unpacked / name).exists():
            shutil.unpack_archive(archive, unpacked)
        return unpacked / name

    yield find
    shutil.rmtree(unpacked)


def test_no_model_is_left_out(shared):
    models = shared / "models"
    found = {path.parent.name for path in models.rglob("infer_cfg.yml")}
    assert found | {path.stem for path in models.glob("*.tgz")} == set(MODELS)


@pytest.mark.parametrize(("name", "backend"), CASES)
def test_detections_are_paddles(shared, folder_of, name, backend):
    if importlib.util.find_spec(backend) is None:
        pytest.skip(f"{backend} is not installed")
    folder, base = folder_of(name), folder_of(name.partition(".")[0].removesuffix("_onnx"))
    weights = base / "model.pdiparams" if "." in name else None
    option = CANDIDATES[backend].pin(deployrt.RuntimeOption())
    # Paddle's stored results judge these. That no reference objects is seen on the other models.
    option.compare_backends = name in JUDGED or (backend == "openvino" and "." not in name)
    reference = base / "expected.npz"
    with np.load(reference) as expected:
        stems = sorted({key.partition("/")[0] for key in expected} - {"batch2"})
    if "_coco" in name:  # The full sizes get the batch. Their small relatives get all the images.
        stems = []
    elif "." in name:
        stems = stems[2:3]
    pair = sorted((shared / "images").glob("0000*.jpg"))[:2]

    with getattr(deployrt, MODELS[name])(folder, weights, runtime_option=option) as model:
        assert model.runtime.backend == backend
        assert "without oneDNN" not in model.report.chosen.detail
        results = [model.predict(shared / "images" / f"{stem}.jpg") for stem in stems]
        results += model.batch_predict(pair)
        nms = model.nms
    wanted = [rows for key in (*stems, "batch2") for rows in expected_rows(reference, key)]
    for result, rows in zip(results, wanted, strict=True):
        assert assert_parity(result, rows, nms).matched > 0
        ordered = result.label_ids_array if nms.group_by_class else -result.scores_array
        assert (np.diff(ordered) >= 0).all()
        assert (np.diff(rows[:, 0] if nms.group_by_class else -rows[:, 1]) >= 0).all()
