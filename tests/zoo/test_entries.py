"""What holds for the zoo as a whole, and for single entries."""

from dataclasses import replace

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


def anonymous(entry, folder, rename_tensors):
    """The entry's graph alone, under another name and with no metadata."""
    model = onnx.load(next(entry.folder.glob("*.onnx")))
    del model.metadata_props[:]
    graph = model.graph
    ends = [*graph.input, *graph.output] if rename_tensors else []
    names = {value.name: f"tensor{number}" for number, value in enumerate(ends)}
    for value in ends:
        value.name = names[value.name]
    for node in graph.node:
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, name) for name in tensors]
    onnx.save(model, folder / "network.onnx")
    return folder / "network.onnx"


@pytest.mark.parametrize(
    "name", [*zoo.YOLO_BOXES, *zoo.YOLO_SHAPES, "rtdetr_ultralytics", "rtdetr_ultralytics_8_3"]
)
def test_the_graph_alone_is_read_alike(name, shared, tmp_path):
    entry = zoo.open_entry(name, shared)
    bare, spec = load_spec(anonymous(entry, tmp_path, True)), load_spec(entry.path)
    assert replace(bare.decoder, outputs=()) == replace(spec.decoder, outputs=())
    assert (bare.preprocessing, bare.settings) == (spec.preprocessing, spec.settings)


@pytest.mark.parametrize(
    ("name", "rename_tensors", "words"),
    [
        ("hf_rtdetr", False, "needs config.json and preprocessor_config.json"),
        ("hf_segformer", False, "config.json and preprocessor_config.json"),
        ("rfdetr", True, "under the tensor names"),
        ("rtdetr_authors", True, "bare network"),
        ("yolov8n_cls", False, "Pass mean= and std="),
        ("yolo26n_sem", False, "depth or semantic"),
        ("yolo26n_depth", False, "depth or semantic"),
    ],
)
def test_a_graph_that_does_not_say_enough_is_refused(name, rename_tensors, words, shared, tmp_path):
    with pytest.raises(deployrt.ModelError, match=words):
        load_spec(anonymous(zoo.open_entry(name, shared), tmp_path, rename_tensors))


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
