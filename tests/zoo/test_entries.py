"""What holds for the zoo as a whole, and for single entries."""

import cv2
import numpy as np
import onnx
import pytest
from support import zoo
from support.backends import options_or_skip
from support.zoo_results import TORCH_LIMITS
from support.zoo_suite import check

import deployrt
from deployrt.vision import classification
from deployrt.vision.loader import load_spec


def test_every_entry_is_listed(shared):
    for origin, names in (("paddle", zoo.PADDLE), ("torch", zoo.TORCH)):
        archives = (shared / "zoo" / origin).glob("*.tar.xz")
        assert sorted(names) == sorted(path.name.removesuffix(".tar.xz") for path in archives)


def test_depth_is_refused_by_name(shared):
    with pytest.raises(deployrt.ModelError, match="is a depth model"):
        zoo.open_entry("yolo26n_depth", shared).load()


@pytest.mark.parametrize("name", ["rtdetr_ultralytics", "rtdetr_ultralytics_8_3"])
def test_ultralytics_rtdetr_is_known_without_its_metadata(name, shared, tmp_path):
    path = zoo.open_entry(name, shared).path
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "bare.onnx")
    bare, spec = load_spec(tmp_path / "bare.onnx"), load_spec(path)
    assert (bare.family, bare.decoder) == ("RTDETR", spec.decoder)
    assert (bare.preprocessing, bare.settings) == (spec.preprocessing, spec.settings)


@pytest.mark.parametrize(
    ("name", "family", "first_label"),
    [
        ("pp_lcnet", "PaddleClasModel", ()),
        ("paddlex_lcnet", "PaddleClasModel", ("tench, Tinca tinca",)),
        ("yolov8n_cls", "YOLOv8Cls", ("tench",)),
    ],
)
def test_classifiers_on_the_fused_path(name, family, first_label, shared, monkeypatch):
    entry = zoo.open_entry(name, shared)
    with entry.load(options_or_skip("fake-tensorrt", monkeypatch)(max_batch_size=2)) as model:
        assert type(model) is getattr(classification, family) and model.labels[:1] == first_label
        assert model.pipeline.startswith("preprocessing on the GPU")
        results = check(entry, model, TORCH_LIMITS)
        for streamed, result in zip(model.stream(entry.images(), 5), results, strict=True):
            assert streamed.label_ids == result.label_ids
            np.testing.assert_allclose(streamed.scores, result.scores, atol=1e-4)


def test_a_program_for_fastdeploy(shared):
    folder, image = (
        zoo.open_entry("pp_lcnet", shared).folder,
        cv2.imread(str(shared / "images/bus.jpg")),
    )
    files = [str(folder / f"inference{end}") for end in (".pdmodel", ".pdiparams", "_cls.yaml")]
    with deployrt.vision.classification.PPLCNet(*files, runtime_option=None) as model:
        assert model.model_name() == "PaddleClas/Model"
        assert model.predict(im=image).label_ids == [715]
        model.postprocessor.topk = 2
        (result,) = model.batch_predict([image])
        assert result.label_ids == [715, 603]
        tensors = classification.PaddleClasPreprocessor(files[2]).run([image])
        outputs = model.runtime.infer(tensors)
    (by_hand,) = classification.PaddleClasPostprocessor(topk=2).run(outputs)
    assert by_hand.label_ids == result.label_ids
    assert by_hand.scores == pytest.approx(result.scores, abs=1e-5)
