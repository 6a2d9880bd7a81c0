"""The runner as a program's import and as a command, on ONNX Runtime."""

import ast
import json
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from board.bundles import edit_settings, run
from support.exports import IMAGE, crowd, given_outputs
from support.tiny_models import blotches, option_for, tiny_detector

import deployrt
from deployrt import board
from deployrt.board.bundle_runner import detector
from deployrt.board.infer import BundleError, Detector, main, vis_detection
from deployrt.export.bundle import export_bundle


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    file = tiny_detector(tmp_path_factory.mktemp("model") / "tiny.onnx")
    with deployrt.YOLOv8(file, option_for("onnxruntime"), labels=["cat", "犬", ""]) as model:
        yield model


@pytest.fixture(scope="module")
def original(ours, tmp_path_factory):
    return export_bundle(ours, tmp_path_factory.mktemp("bundle")).folder


@pytest.fixture
def bundle(original, tmp_path):
    return shutil.copytree(original, tmp_path / "bundle")


@pytest.fixture(scope="module")
def model(original):
    with Detector(original, device="cpu") as model:
        yield model


@pytest.mark.parametrize("thresholds", [(), (0.5,), (0.1, 0.9), (1,)])
def test_prints_what_deployrt_prints(model, ours, thresholds):
    theirs, wanted = (one.predict(blotches(), *thresholds) for one in (model, ours))
    assert (str(theirs), theirs.class_names) == (str(wanted), wanted.class_names)
    assert theirs and (len(theirs) > 3 or thresholds == (1,))


def test_threads_share_a_model(model):
    images = [blotches(40 + seed, seed=seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.predict, images))
    assert list(map(str, together)) == [str(model.predict(image)) for image in images]


def test_takes_grey_alpha_views_and_files(model, ours, tmp_path):
    image, file = blotches(), tmp_path / "фото.jpg"
    file.write_bytes(cv2.imencode(".jpg", image)[1].tobytes() + b"\xff\xda a phone's video")
    for given in (image[..., 0], np.dstack([image, image[..., 0]]), image[::-1, ::2], file):
        assert str(model.predict(given)) == str(ours.predict(given))


def test_bad_images_and_thresholds_are_named(model, tmp_path):
    jpeg = cv2.imencode(".jpg", blotches(200, 200))[1].tobytes()
    thumbnail = b"\xff\xe1\x00\x06\xff\xd8\xff\xd9"
    files = {"cut": jpeg[:2] + thumbnail + jpeg[2:-500], "empty": b"", "text": b"hello"}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    for arguments, message in (
        ([tmp_path / "cut"], "cut short"),
        ([tmp_path / "empty"], "not an image"),
        ([tmp_path / "text"], "not an image"),
        ([tmp_path / "absent"], "No such file"),
        ([None], "cv2.imread gives None"),
        ([blotches() / 255], "float64"),
        ([blotches()[:0]], r"\(0, 80, 3\)"),
        ([blotches().transpose(2, 0, 1)], r"\(3, 48, 80\)"),
        ([blotches().ravel()], "imdecode"),
        ([blotches(), 50], "conf_threshold must be from 0 to 1"),
    ):
        with pytest.raises(BundleError, match=message):
            model.predict(*arguments)


def test_draws_on_a_copy(model):
    image = blotches()
    result = model.predict(image)
    result.boxes[:2] = [np.nan] * 4, [-1e30, 0, 1e30, 5]
    assert (vis_detection(image, result) != image).any() and (image == blotches()).all()
    assert (vis_detection(image, result, score_threshold=1.4) == image).all()


def test_a_closed_model_says_so(bundle):
    with Detector(bundle, device="cpu") as model:
        pass
    with pytest.raises(BundleError, match="closed"):
        model.predict(blotches())


@pytest.mark.parametrize(("score", "message"), [(np.nan, "NaN scores"), (7, "a score of 7")])
def test_impossible_scores_are_an_error(tmp_path, score, message):
    boxes, scores = crowd(1, 3, 9)
    scores[0, 1, 2] = score
    export_bundle(given_outputs("boxes_scores", [boxes, scores]), tmp_path)
    with pytest.raises(BundleError, match=message):
        Detector(tmp_path, device="cpu").predict(IMAGE)


def test_fp16_without_tensorrt_says_that_it_is_fp32(bundle, caplog):
    assert Detector(bundle, use_trt=False, fp16=True).backend.endswith("FP32")
    assert "FP16 needs TensorRT" in caplog.text


def test_an_onnx_runtime_that_would_crash_is_not_imported(bundle, monkeypatch):
    monkeypatch.setattr(np, "__version__", "1.13.3")
    with pytest.raises(BundleError, match=r"needs NumPy 1\.16\.6 or later, and this is 1\.13\.3"):
        Detector(bundle, device="cpu")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_may_be_edited_and_saved_by_any_editor(bundle, encoding):
    record = json.loads((bundle / "bundle.json").read_text())
    record["nms"] |= {"keep_top_k": 2, "score_threshold": 0}
    text = json.dumps(record, indent=4, ensure_ascii=False)
    (bundle / "bundle.json").write_text(text, encoding, newline="\r\n")
    model = Detector(bundle, device="cpu")
    assert (model.labels[1], len(model.predict(blotches()))) == ("犬", 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.update(version=2), "its version is 2"),
        (lambda s: s.pop("head"), "lacks 'head'"),
        (lambda s: s.update(labels="cat"), "labels must be of type list"),
        (lambda s: s["nms"].update(conf=0.5), "unknown key 'conf'"),
        (lambda s: s["nms"].update(keep_top_k="9"), "keep_top_k must be of type int"),
        (lambda s: s["nms"].update(score_threshold=50), "cannot be above 1"),
        (lambda s: s["nms"].update(method="soft"), "hard, matrix, none"),
        (lambda s: s["network"].update(sha256="0"), "cut short or changed"),
    ],
)
def test_damaged_settings_are_named(bundle, change, message):
    edit_settings(bundle, change)
    with pytest.raises(BundleError, match=message):
        Detector(bundle, device="cpu")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--image absent.jpg", "No such file"),
        ("--image visualized_result.jpg", "is the input itself"),
        ("--image visualized_result.jpg --output absent/a.jpg", "a folder that exists"),
    ],
)
def test_the_command_checks_its_files_first(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("visualized_result.jpg", blotches())
    monkeypatch.setattr(sys, "argv", ["infer.py", *flags.split()])
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    monkeypatch.setattr("logging.basicConfig", lambda **arguments: None)
    monkeypatch.delattr(detector, "read_settings")
    assert main() == 1
    assert message in capsys.readouterr().err


def test_is_imported_on_python_3_6_from_its_folder_or_as_a_package(python36, bundle, ours):
    cv2.imwrite(str(bundle.parent / "a.png"), blotches())
    program = """if True:
        import sys
        from bundle.infer import Detector as First
        sys.path.insert(0, "bundle")
        from infer import Detector
        for kind in First, Detector:
            print(kind(device="cpu").predict("a.png").label_ids)
    """
    done = run(python36, "-W", "error::ResourceWarning", "-c", program, cwd=bundle.parent)
    assert (done.stdout, done.stderr) == (f"{ours.predict(blotches()).label_ids}\n" * 2, "")


def test_needs_nothing_that_jetpack_lacks():
    imported = set()
    for file in Path(board.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("ascii"), feature_version=(3, 6))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    others = imported - sys.stdlib_module_names
    assert others == {"bundle_runner", "cv2", "numpy", "onnxruntime", "tensorrt"}
