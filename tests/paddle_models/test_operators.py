"""Each converter against real Paddle, in both program formats."""

import numpy as np
import pytest
from support.paddle_cases import CUT_DETECTORS, FORMATS, OPERATORS
from support.paddle_runs import run

from deployrt.formats.paddle import PaddleSource, external
from deployrt.formats.paddle.operators import CONVERTERS
from deployrt.formats.paddle.reader import ProgramFile

EVERY_OPERATOR = [(name, each) for name, case in OPERATORS.items() for each in case.formats]


@pytest.fixture(autouse=True)
def our_converter_only(monkeypatch):
    monkeypatch.setattr(external, "convert_with_paddle2onnx", lambda *given: pytest.fail(given[-1]))


def assert_same(outputs, results):
    for ours, paddles in zip(outputs, results, strict=True):
        assert (ours.dtype, ours.shape) == (paddles.dtype, paddles.shape)
        np.testing.assert_allclose(ours, paddles, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "file_format"), EVERY_OPERATOR)
def test_operator_computes_what_paddle_does(exported, name, file_format):
    folder, feeds, results = exported(name, file_format)
    for backend in ("onnxruntime", "openvino"):
        assert_same(run(folder, backend, feeds), results)
    for spec, result in zip(PaddleSource(folder).describe().outputs, results, strict=True):
        assert all(said in (-1, real) for said, real in zip(spec.shape, result.shape, strict=True))


@pytest.mark.parametrize(("name", "step"), [("reversed", -1), ("backwards", -2)])
def test_paddle_2_slices_backwards_to_the_start(exported, name, step):
    folder, feeds, _ = exported(f"{name}_by_paddle_2")  # Paddle 3 gives nothing for it.
    assert_same(run(folder, "onnxruntime", feeds), [feeds["x"][:, ::step]])
    with PaddleSource(folder).as_files() as files:
        for_paddle = ProgramFile(files.program_file, name).program
    assert ("flip" in [operator.type for operator in for_paddle.operators]) == (step == -1)


def test_every_converter_has_a_case(exported):
    used = set()
    for name, file_format in EVERY_OPERATOR:
        path = exported(name, file_format).folder / f"model.{file_format}"
        operators = ProgramFile(path, name).program.live_operators()
        used.update(CONVERTERS[operator.type].function for operator in operators)
    assert used == {converter.function for converter in CONVERTERS.values()}


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("name", CUT_DETECTORS)
def test_nms_is_cut_off_and_gives_paddles_rows_in_paddles_order(exported, name, file_format):
    folder, feeds, results = exported(name, file_format)
    assert PaddleSource(folder).describe().nms is not None
    assert max(map(len, results)) > 10
    assert_same(run(folder, "onnxruntime", feeds), results)


@pytest.mark.parametrize("file_format", FORMATS)
def test_a_batch_of_one_is_freed(exported, file_format):
    folder, feeds, (result,) = exported("one_image", file_format)
    assert PaddleSource(folder).describe().inputs[0].shape[0] == -1
    batch = np.concatenate([feeds["image"] * 0, feeds["image"], feeds["image"]])
    (output,) = run(folder, "onnxruntime", {"image": batch})
    assert_same(np.split(output, 3)[1:], [result, result])


@pytest.mark.parametrize("file_format", FORMATS)
def test_a_batch_that_cannot_be_freed_stays(exported, file_format):
    folder, feeds, results = exported("one_image_for_good", file_format)
    assert PaddleSource(folder).describe().inputs[0].shape[0] == 1
    assert_same(run(folder, "onnxruntime", feeds), results)


@pytest.mark.parametrize("file_format", FORMATS)
def test_the_filler_row_of_export_onnx_is_left_out_aloud(exported, file_format, caplog):
    folder, feeds, (rows, counts) = exported("for_onnx", file_format)
    assert_same(run(folder, "onnxruntime", feeds), [rows[:-1], counts - 1])
    assert "filler row" in caplog.text


@pytest.mark.parametrize("file_format", FORMATS)
def test_a_recogniser_that_declares_one_width_reads_any(exported, file_format):
    folder, feeds, (steps,) = exported("text_line", file_format)
    assert PaddleSource(folder).describe().outputs[0].shape == (-1, -1, 5)
    # Its LSTM runs forwards only, so the start of a line gives the first steps.
    assert_same(run(folder, "openvino", {"x": feeds["x"][..., :40].copy()}), [steps[:, :10]])
