import json
import pickle
import shutil

import cv2
import numpy as np
import pytest
from support.pixel_models import POSE_CONFIG, spots, tiny_poser
from support.tiny_models import blotches, option_for, tiny_detector

import deployrt
import deployrt.pipeline
from deployrt.errors import InputError, ModelError, OptionError
from deployrt.jobs import evaluate_model
from deployrt.results.agreement import TOLERANCES
from deployrt.results.detection import DetectionResult
from deployrt.results.keypoints import KeyPointDetectionResult, vis_keypoint_detection
from deployrt.vision.keypointdetection import PPTinyPose

PLACES = np.array([(50.5, 70.5), (120, 140), (90, 200)])
IMAGE = spots(256, 192, PLACES)
FOUND = PLACES - 2  # A cell of 2 x 2 inputs, each of 4 pixels, is mapped back by its first.


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    tiny_poser(folder / "pose", joints=17)
    (folder / "detector").mkdir()
    tiny_detector(folder / "detector/model.onnx")
    return folder


@pytest.fixture(scope="module")
def pipeline(both):
    with deployrt.load(both) as model:
        yield model


def boxes(*rows):
    rows = np.float32(rows).reshape(-1, 6)
    return DetectionResult.from_arrays(rows[:, 2:], rows[:, 1], rows[:, 0].astype(np.int32))


def test_joints_are_found_between_the_cells(any_option, tmp_path):
    with deployrt.load(tiny_poser(tmp_path), any_option()) as model:
        on_gpu = model.runtime.backend != "onnxruntime"
        assert ("keypoints on the GPU" in model.pipeline) == on_gpu
        result, wide = model.predict(IMAGE), IMAGE[16:-16]
        np.testing.assert_allclose(result.keypoints, FOUND, atol=0.2)
        assert model.batch_predict([IMAGE, wide]) == [result, model.predict(wide)]
        np.testing.assert_allclose(model.predict(wide).keypoints, FOUND - (0, 16), atol=0.2)
        model.use_dark = False
        assert np.isin(np.array(model.predict(IMAGE).keypoints) % 8, (2, 6)).all()
        assert model.predict(IMAGE, use_dark=True) == result


def test_only_people_with_pixels_are_cut_out(pipeline):
    model = pipeline.parts[1]
    scene = np.pad(IMAGE, ((40, 60), (300, 20), (0, 0)))
    person = [0, 0.1, 370, 69, 422, 267]  # It grows to 192 x 257.
    found = boxes([1, 0.9, 0, 0, 50, 50], [0, 0.9, -90, -90, -40, -40], person, [0, 1, 5, 5, 5, 5])
    result = model.predict(input_image=scene, detection_result=found)
    assert len(result) == 1 and result.to_detections().boxes == [person[2:]]
    np.testing.assert_allclose(result.keypoints[:3], np.add(FOUND, (300, 40)), atol=1)
    found.names = ("car", "Person")
    assert model.predict(scene, found).to_detections().boxes == [[0, 0, 50, 50]]
    nobody = model.predict(scene, boxes())
    assert (nobody.num_joints, nobody.keypoints, nobody.scores) == (-1, [], [])
    assert nobody.to_arrays().keys() == result.to_arrays().keys()


def test_the_zoos_people(shared, tmp_path):
    shutil.unpack_archive(shared / "zoo/paddle/pp_tinypose.tar.xz", tmp_path)
    expected = np.load(tmp_path / "pp_tinypose/expected.npz")
    with PPTinyPose(tmp_path / "pp_tinypose", option_for("onnxruntime")) as model:
        for name in ("bus", "000000014439"):
            people = boxes(expected[f"{name}/person_rows"])
            found = model.predict(shared / f"images/{name}.jpg", people).keypoints_array
            assert (np.abs(found - expected[f"{name}/person_keypoints"]) < [0.5, 0.5, 0.002]).all()


def test_a_pipeline_follows_its_parts(pipeline):
    image, (detector, pose) = blotches(96, 160), (part.clone() for part in pipeline.parts)
    expected = pose.predict(image, detector.predict(image))
    assert len(expected) > 1 and pipeline.predict(image) == expected
    with deployrt.pipeline.PPTinyPose(det_model=detector, pptinypose_model=pose) as made:
        pose.use_dark, middle = False, float(np.median(expected.to_detections().scores)) + 1e-4
        made.detection_model_score_threshold = middle
        fewer = made.predict(input_image=image)
        assert 0 < len(fewer) < len(expected)
        assert fewer == pipeline.predict(image, conf_threshold=middle, use_dark=False)
        with pickle.loads(pickle.dumps(made)) as copy, made.clone() as twin:
            assert copy.predict(image) == twin.predict(image) == fewer
    with pytest.raises(OptionError, match="topk does not apply"):
        pipeline.predict(image, topk=1)
    with pytest.raises(OptionError, match="a loaded detector and a PPTinyPose"):
        deployrt.pipeline.PPTinyPose(pose, detector)


def test_fastdeploys_fields_may_be_written():
    result = KeyPointDetectionResult()
    result.keypoints, result.scores, result.num_joints = [[5, 6], [20, 21]], [0.9, 0.1], 2
    assert str(result) == (
        "KeyPointDetectionResult: [x, y, conf]\n"
        "5.000000,6.000000, 0.900000\n20.000000,21.000000, 0.100000\nnum_joints:2\n"
    )
    drawn = vis_keypoint_detection(np.zeros((30, 30, 3), np.uint8), result)
    assert drawn[6, 5].any() and not drawn[15:].any()  # The weak joint hides only itself.
    assert (len(result.filter(0.4)), len(result.filter(0.6))) == (1, 0)
    result.num_joints = 3
    with pytest.raises(InputError, match="people of 3 joints"):
        result.to_dict()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[48, 64]", "[64, 48]", "another model"),
        ("[48, 64]", "[48, 64], use_udp: true", "use_udp"),
        ("Permute", "Flip", "Flip"),
        ("TopDownEvalAffine", "EvalAffine", "top-down"),
    ],
)
def test_a_bad_configuration_is_named(tmp_path, old, new, words):
    with pytest.raises(ModelError, match=words):
        PPTinyPose(tiny_poser(tmp_path, POSE_CONFIG.replace(old, new)))


def test_a_faint_joint_or_a_few_may_move_but_no_score_may():
    joints = np.tile(np.float32([10, 10, 0.9]), (1, 17, 1))
    joints[0, :8, 2] = 0.1

    def agrees(rows, change, people):
        changed = joints.copy()
        changed[0, rows] += np.float32(change)
        a, b = (KeyPointDetectionResult.from_arrays(one, people) for one in (changed, joints))
        return a.compare(b, TOLERANCES["fp32"], (a, b)).holds

    for people in (None, np.float32([[0, 0, 50, 50, 0.9]])):
        assert agrees(np.s_[:10], (30, 0, 0), people)
        assert not agrees(np.s_[:11], (30, 0, 0), people)
        assert not agrees(0, (0, 0, 0.01), people)


def annotate(path, shift):
    joints = np.c_[np.resize(FOUND, (17, 2)) + shift, np.full(17, 2)].ravel().tolist()
    person = {"bbox": [40, 60, 90, 150], "area": 9000, "keypoints": joints, "num_keypoints": 17}
    truth = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, **person}],
    }
    path.write_text(json.dumps(truth))
    return path


def test_keypoint_map(pipeline, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), IMAGE)
    for shift, expected in ((0, 1), (40, 0)):
        truth = annotate(tmp_path / "truth.json", shift)
        metrics = evaluate_model(pipeline.parts[1], tmp_path, truth).metrics
        assert next(iter(metrics.items())) == ("keypoint_map", pytest.approx(expected))


def test_commands(cli, both, tmp_path):
    cv2.imwrite("a.png", blotches(96, 160))
    line = json.loads(cli("predict", both, "a.png", "--conf", "0.3", "--json", "-"))
    assert np.shape(line["detections"][0]["keypoints"]) == (17, 3)
    truth = annotate(tmp_path / "truth.json", 0)
    assert "keypoint mAP" in cli("eval", both, "--images", ".", "--annotations", truth)
    assert "agrees" in cli("verify", both, "a.png", "--backend", "openvino")
    assert "peaks of heat maps" in cli("inspect", both)
