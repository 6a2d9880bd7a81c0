"""FastDeploy's methods on real models: what the recorded programs cannot show."""

import json
import pickle
import shutil

import numpy as np
import pytest

import deployrt as fd
from deployrt.chain import Candidate
from deployrt.media.images import to_bgr

detection = fd.vision.detection


@pytest.fixture(scope="module")
def bus(shared):
    return to_bgr(shared / "images/bus.jpg")


@pytest.fixture(scope="module")
def loaded(shared):
    option = fd.RuntimeOption()
    option.enable_profiling(repeat=2, warmup=1)
    with fd.PicoDet(shared / "models/picodet_s_trained", option) as model:
        yield model


@pytest.fixture
def picodet(loaded):
    with loaded.clone() as model:
        yield model


@pytest.fixture
def runtime(shared):
    files = [
        shared / "models/picodet_s_trained" / f"model.{end}" for end in ("pdmodel", "pdiparams")
    ]
    option = fd.RuntimeOption()
    option.set_model_buffer(*(file.read_bytes() for file in files))
    option.enable_profiling(repeat=2, warmup=1)
    with fd.Runtime(option) as runtime:
        yield runtime


def test_postprocessor_settings_change_this_model_only(picodet, loaded, bus):
    option = detection.NMSOption()
    option.score_threshold, option.keep_top_k = 0.01, 20
    picodet.postprocessor.set_nms_option(option)
    assert len(picodet.predict(bus)) == 20
    assert len(pickle.loads(pickle.dumps(picodet)).predict(bus)) == 20
    picodet.postprocessor.conf_threshold = 0.85
    assert sorted(picodet.predict(bus).class_names) == ["bus", "person"]
    assert len(loaded.predict(bus)) == 100
    with pytest.raises(AttributeError):
        picodet.postprocessor.conf_treshold = 0.5
    with pytest.raises(fd.OptionError, match="threshold"):
        picodet.postprocessor.nms_threshold = "high"


def test_apply_nms_brings_defaults_only_to_a_graph_without_nms(shared, picodet, tmp_path):
    before = picodet.nms
    picodet.postprocessor.apply_nms()
    assert picodet.nms == before

    for file in (shared / "models/graphs/ppyoloe_small.exclude_nms").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    shutil.copyfile(shared / "models/ppyoloe_small/model.pdiparams", tmp_path / "model.pdiparams")
    with fd.PPYOLOE(tmp_path) as model:
        model.postprocessor.apply_nms()
        assert (model.nms.score_threshold, model.nms.keep_top_k) == (0.3, 100)
        model.postprocessor.set_nms_option(detection.NMSOption(keep_top_k=7))
        model.postprocessor.apply_nms()
        assert model.nms.keep_top_k == 7


def test_disable_normalize_reaches_the_network(picodet, bus):
    before = picodet.predict(bus)
    picodet.preprocessor.disable_normalize()
    assert picodet.preprocessor.run([bus])[0].numpy().max() == 255
    assert picodet.predict(bus) != before


def test_yolo_settings(shared, bus):
    with fd.YOLOv5(shared / "models/yolov5n_trained/model.onnx") as model:
        # FastDeploy's predict resets this, and its batch loses all that follows a blank image.
        model.postprocessor.conf_threshold = 0.7
        found = model.predict(bus)
        assert min(found.scores) > 0.7
        blank, after = model.batch_predict([np.zeros_like(bus), bus])
        assert (len(blank), after.label_ids) == (0, found.label_ids)

        with pytest.raises(fd.DeployRTError, match="320"):
            model.preprocessor.size = [320, 320]  # The file fixes the size.
        assert model.preprocessor.size == [640, 640]

        small = bus[::4, ::4]
        scaled_up = model.predict(small, 0.4)
        model.preprocessor.is_scale_up = False
        model.postprocessor.conf_threshold = 0.4
        whole = model.predict(small)
        assert len(whole) > 0
        assert whole != scaled_up
        tensors, sizes = model.preprocessor.run([small])
        outputs = model.runtime.infer(tensors)
        (parts,) = model.postprocessor.run(outputs, sizes)
        np.testing.assert_allclose(parts.boxes, whole.boxes, atol=0.01)
        with pytest.raises(fd.InputError, match="YOLOv5Postprocessor"):
            detection.YOLOv8Postprocessor().run(outputs, sizes)


def test_size_and_mini_pad_reach_a_dynamic_network(tmp_path):
    import onnx

    # One candidate for each 8 x 8 cell, so the count of results tells the input's size.
    graph = """
        <ir_version: 8, opset_import: ["" : 13]>
        cells (float[N, 3, H, W] images) => (float[N, 6, A] output0)
        <int64[3] rows = {0, 6, -1}> {
            cells = MaxPool <kernel_shape = [8, 8], strides = [8, 8]> (images)
            twice = Concat <axis = 1> (cells, cells)
            output0 = Reshape (twice, rows)
        }
    """
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "model.onnx")
    image = np.full((32, 64, 3), 200, np.uint8)
    with fd.YOLOv8(tmp_path / "model.onnx", num_classes=2) as model:
        model.postprocessor.nms_threshold = 1.0
        model.postprocessor.multi_label = False
        model.preprocessor.size = [64, 96]
        assert len(model.predict(image)) == 8 * 12
        model.preprocessor.is_mini_pad = True
        assert len(model.predict(image)) == 8 * 4


def test_yolo_postprocessor_reads_fastdeploys_own_records():
    output = np.zeros((1, 5, 100), np.float32)
    output[0, :, 0] = [320, 320, 100, 50, 0.9]
    record = {"input_shape": [720.0, 1280.0], "output_shape": [640.0, 640.0]}
    (result,) = detection.YOLOv8Postprocessor().run([output], [record])
    assert result.boxes == [[540, 310, 740, 410]]


def test_paddledet_postprocessor_splits_rows_by_their_counts():
    rows = np.array([[-1, 0, 0, 0, 0, 0], [2, 0.5, 1, 2, 3, 4]], np.float32)
    results = detection.PaddleDetPostprocessor().run([rows, np.array([1, 0, 1], np.int32)])
    assert [result.boxes for result in results] == [[], [], [[1, 2, 3, 4]]]
    with pytest.raises(fd.InputError, match=r"\[\[2, 5\]\]"):
        detection.PaddleDetPostprocessor().run([rows[:, :5]])


def test_paddledet_postprocessor_cuts_each_mask_to_its_box():
    rows = np.array([[0, 0.9, 0, 0, 2, 1], [-1, 0, 0, 0, 0, 0], [1, 0.5, 1, 1, 4, 3]], np.float32)
    masks = np.zeros((3, 3, 4), np.int32)
    masks[0, 0, 1], masks[2, 1, 1:3], masks[2, :, 3] = 1, 1, -1
    first, second = detection.PaddleDetPostprocessor().run([rows, np.array([1, 2]), masks])
    assert [(list(one.data), one.shape) for one in first.masks] == [([0, 1], [1, 2])]
    assert [(list(one.data), one.shape) for one in second.masks] == [([1, 1, 0, 0, 0, 0], [2, 3])]


def test_mixed_sizes_keep_their_own_im_shape(tmp_path):
    config = tmp_path / "infer_cfg.yml"
    steps = "[{type: Resize, target_size: [32, 64], keep_ratio: true, interp: 1}, {type: Permute}]"
    config.write_text(f"arch: YOLO\nlabel_list: [a]\nPreprocess: {steps}\n")
    images = [np.full((20, 40, 3), 9, np.uint8), np.full((40, 20, 3), 9, np.uint8)]
    image, _, im_shape = detection.PaddleDetPreprocessor(config).run(images)
    assert im_shape.numpy().tolist() == [[32, 64], [64, 32]]
    assert image.numpy()[:, 0, ::63, ::63].tolist() == [[[9, 9], [0, 0]], [[9, 0], [9, 0]]]


def test_recording_and_profiling(picodet, bus, capsys):
    picodet.enable_record_time_of_runtime()
    for _ in range(5):
        picodet.predict(bus)
    assert picodet.get_profile_time() > 0
    record = picodet.print_statis_info_of_runtime()
    assert (record["iterations"], record["warmup_iter"]) == (5, 1)
    assert record["avg_time"] * 4 + record["warmup_time"] == pytest.approx(record["total_time"])
    assert "PicoDet: 5 runs" in capsys.readouterr().out
    picodet.disable_record_time_of_runtime()
    assert picodet.print_statis_info_of_runtime()["iterations"] == 0
    picodet.close()
    assert not picodet.initialized


def test_runtime_profiles_its_last_inputs(runtime, picodet, bus, monkeypatch, caplog):
    with pytest.raises(fd.InputError, match="call infer first"):
        runtime.get_profile_time()
    runtime.infer(picodet.preprocessor.run([bus])[:2])
    calls = []
    monkeypatch.setattr(runtime, "run", lambda feeds: calls.append(feeds["image"].shape))
    assert runtime.get_profile_time() >= 0
    assert calls == [[1, 3, 320, 320]] * 3
    runtime.option.disable_profiling()
    assert runtime.get_profile_time() == 0
    assert "enable_profiling" in caplog.text


def test_bound_tensors_share_their_arrays(runtime, picodet, bus):
    image, scale_factor, _ = picodet.preprocessor.run([bus])
    pixels, counts = image.numpy(), np.full(1, -1, np.int32)
    image.from_numpy(pixels, True)
    count_name = runtime.get_output_info(1).name
    with pytest.raises(fd.InputError, match="zero_copy_infer"):
        runtime.get_output_tensor(count_name)
    runtime.bind_input_tensor("image", image)
    runtime.bind_input_tensor("scale_factor", scale_factor)
    runtime.bind_output_tensor(count_name, fd.C.FDTensor.from_dlpack("counts", counts))
    runtime.zero_copy_infer()
    assert counts[0] == len(picodet.predict(bus)) > 0
    rows = runtime.get_output_tensor(runtime.get_output_info(0).name)
    assert rows.numpy()[:, 1].max() > 0.9
    pixels[...] = 0
    runtime.zero_copy_infer()
    assert rows.numpy()[:, 1].max() < 0.5
    with pytest.raises(fd.InputError, match="scale_factor"):
        runtime.bind_input_tensor("imgae", image)
    with pytest.raises(fd.InputError, match="has 2"):
        runtime.get_input_info(2)


def test_tensor_goes_through_a_dlpack_capsule():
    tensor = fd.C.FDTensor()
    tensor.from_numpy(np.arange(6, dtype=np.int16).reshape(2, 3), False)
    back = fd.C.FDTensor.from_dlpack("x", tensor.to_dlpack())
    assert (back.name, back.shape, back.dtype) == ("x", [2, 3], fd.FDDataType.INT16)
    assert np.shares_memory(np.asarray(back), np.asarray(tensor))
    with pytest.raises(fd.InputError, match="complex64"):
        tensor.from_numpy(np.zeros(1, np.complex64))


@pytest.mark.parametrize(
    "change", [{"scores": []}, {"boxes": [[1, 2, 3]]}, {"label_ids": None}, {"masks": ["{}"]}]
)
def test_json_that_is_no_result_is_refused(change):
    record = {"boxes": [[1, 2, 3, 4]], "scores": [0.5], "label_ids": [7]}
    result = fd.vision.utils.json_to_detection(record)
    assert json.loads(fd.vision.fd_result_to_json([result])[0]).items() > record.items()
    with pytest.raises(fd.InputError):
        fd.vision.utils.json_to_detection(record | change)


@pytest.mark.parametrize(
    "name", ["text.UIEModel", "vision.ocr.StructureV2Table", "vision.vis_matting"]
)
def test_other_tasks_say_that_they_are_unsupported(name):
    with pytest.raises(fd.UnsupportedModelError, match="not supported"):
        eval(f"fd.{name}")
    assert not hasattr(fd.vision, "matting")
    assert not hasattr(detection, "YOLOv99")


def test_build_questions_follow_the_backends(monkeypatch):
    def probe(candidate):
        if candidate.name not in ("openvino", "onnxruntime-cuda"):
            raise fd.BackendError("absent")
        return "1.0"

    assert fd.Backend.OPENVINO in fd.C.get_available_backends()
    monkeypatch.setattr(Candidate, "probe", probe)
    assert fd.C.get_available_backends() == [fd.Backend.ORT, fd.Backend.OPENVINO]
    assert (fd.is_built_with_gpu(), fd.is_built_with_ort()) == (True, True)
    assert (fd.is_built_with_trt(), fd.is_built_with_paddle()) == (False, False)


def test_test_image_needs_no_download(tmp_path):
    copy = fd.utils.get_detection_test_image(tmp_path / "new")
    assert copy == str(tmp_path / "new/detection_test_image.jpg")
    bundled = to_bgr(fd.utils.get_detection_test_image())
    assert np.array_equal(to_bgr(copy), bundled)
