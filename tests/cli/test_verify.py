import numpy as np
import pytest

from deployrt import DetectionResult
from deployrt.extras import require
from deployrt.results.agreement import Agreement, Findings, Tolerance

PERSON = [10, 10, 110, 210, 0.9, 0]
RIVAL = [14, 10, 114, 210, 0.8999, 0]
CAR = [300, 50, 500, 150, 0.6, 2]


@pytest.fixture
def second_backend():
    try:
        require("onnxruntime", None)
    except RuntimeError as error:
        pytest.skip(str(error))


def test_the_backends_agree(shell, picodet, shared, second_backend):
    ran = shell("verify", picodet, "--max-images", 2, shared / "images")
    assert ran.code == 0, ran.err
    rows = {tuple(line.split()[:2]): line.split()[2:] for line in ran.out.splitlines()}
    verdict, boxes, *differences = rows["openvino", "fp32"]
    assert verdict == "agrees" and int(boxes) > 10 and differences[:3] == ["0"] * 3
    assert ("tensorrt", "fp16") in rows


def test_a_wrong_backend_is_named_with_its_error(cli, picodet, shared, second_backend, monkeypatch):
    from deployrt.backends import openvino

    load = openvino.load

    def load_a_faulty_session(request, gpu):
        session = load(request, gpu)
        infer = session.infer

        def shift_the_boxes(feeds):
            outputs = {name: array.copy() for name, array in infer(feeds).items()}
            outputs[request.store.info.nms.boxes] += 3
            return outputs

        session.infer = shift_the_boxes
        return session

    model, photo = picodet.with_name("picodet_s_trained_onnx"), shared / "images" / "bus.jpg"
    words = ("verify", model, photo, "--backend", "openvino", "--json")
    assert cli(*words).code == 0
    monkeypatch.setattr(openvino, "load", load_a_faulty_session)
    ran = cli(*words, "--batch", 2)
    (check,) = ran.json["checks"]
    assert (ran.code, ran.json["reference"], check["verdict"]) == (7, "onnxruntime", "disagrees")
    assert check["agreement"]["box_difference"] == pytest.approx(3, abs=0.01)
    assert check["differing_images"] == [str(photo)]
    assert cli(*words, "--batch", 2, "--box-tolerance", 4).code == 0


def test_comparing_nothing_is_not_a_success(cli, picodet, shared):
    words = ("verify", picodet.with_name("picodet_s_trained_onnx"), shared / "images" / "bus.jpg")
    nothing_found = cli(*words, "--conf", 1)
    assert nothing_found.code == 3 and "nothing to compare" in nothing_found.err
    nothing_runs = cli(*words, "--backend", "paddle")
    assert nothing_runs.code == 5 and "Nothing was compared" in nothing_runs.err


def findings(kept, more_candidates=()):
    def result(rows):
        rows = np.array(rows, np.float32).reshape(-1, 6)
        return DetectionResult.from_arrays(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int32))

    return Findings(result(kept), result([*kept, *more_candidates]))


@pytest.mark.parametrize(
    ("other", "holds", "counts"),
    [
        pytest.param(findings([CAR, PERSON]), True, {}, id="another order"),
        pytest.param(findings([RIVAL, CAR], [PERSON]), True, {"close_calls": 2}, id="a near tie"),
        pytest.param(findings([PERSON]), False, {"missing": 1}, id="lost"),
        pytest.param(findings([]), False, {"missing": 2}, id="empty"),
        pytest.param(findings([PERSON, CAR, CAR]), False, {"extra": 1}, id="duplicated"),
        pytest.param(
            findings([PERSON, [*CAR[:5], 7]]), False, {"missing": 1, "extra": 1}, id="class"
        ),
        pytest.param(
            findings([PERSON, [*CAR[:4], 0.59, 2]]), False, {"beyond_tolerance": 1}, id="score"
        ),
        pytest.param(
            findings([PERSON, [np.nan, *CAR[1:]]]), False, {"missing": 1, "extra": 1}, id="NaN"
        ),
    ],
)
def test_what_counts_as_agreement(other, holds, counts):
    agreement = Agreement()
    agreement.add(findings([PERSON, CAR], [RIVAL]), other, Tolerance(0.002, 0.5))
    kinds = ("missing", "extra", "beyond_tolerance", "close_calls")
    assert {kind: getattr(agreement, kind) for kind in kinds if getattr(agreement, kind)} == counts
    assert agreement.holds == holds


def test_an_nms_that_suppresses_nothing_is_not_excused():
    rivals = [[10 + shift, 10, 110, 210, 0.8, 0] for shift in range(2, 12, 2)]
    agreement = Agreement()
    agreement.add(findings([PERSON], rivals), findings([PERSON, *rivals]), Tolerance(0.002, 0.5))
    assert not agreement.holds
