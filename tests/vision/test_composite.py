"""What any model of several models does, shown on a detector whose boxes a classifier names."""

import json
import pickle
from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from support.classifiers import tiny_classifier
from support.tiny_models import blotches, option_for, tiny_detector

import deployrt
from deployrt import InputError, ModelError, OptionError, StateError
from deployrt.cli import main
from deployrt.jobs.verify import verify_backends
from deployrt.results.detection import DetectionResult
from deployrt.vision import families
from deployrt.vision.clues import Evidence, Rank
from deployrt.vision.composite import Composite
from deployrt.vision.composite_spec import CompositeSpec
from deployrt.vision.family import Family


@dataclass(frozen=True)
class Settings:
    conf_threshold: float = 0.5


class Namer(Composite):
    task = "detect"

    def run_one(self, pixels, settings):
        detector, classifier = self.parts
        (found,) = self.run_part(detector, [pixels], detector.settings_for(**vars(settings)))
        crops = [pixels[: 8 + row % 3 * 8, : 8 + row] for row in range(len(found))]
        labels = [one.label_ids[0] for one in self.run_part(classifier, crops)]
        return DetectionResult.from_arrays(found.boxes_array, found.scores_array, np.array(labels))

    @classmethod
    def scorer(cls, spec, annotations):
        raise OptionError("No scores")


def recognise(group):
    if sorted(map(str, map(group.task_of, group.members))) == ["classify", "detect"]:
        return Evidence(Rank.SHAPE, "it holds a detector and a classifier")
    return None


def describe(group, option, *, conf=0.5):
    parts = tuple(map(group.spec_of, group.members))
    return CompositeSpec(Namer, ("finding", "naming"), parts, Settings(conf), parts[1].labels)


@pytest.fixture(autouse=True)
def row(monkeypatch):
    added = Family("Namer", Namer, recognise, describe)
    monkeypatch.setattr(families, "FAMILIES", (*families.FAMILIES, added))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("namer")
    for name in "ab":
        (root / name).mkdir()
    tiny_detector(root / "a/model.onnx")
    tiny_classifier(root / "b")
    cv2.imwrite(str(root / "image.png"), blotches())
    return root


@pytest.fixture
def model(folder):
    with deployrt.load(folder, option_for("onnxruntime")) as model:
        yield model


def test_every_way_of_running_gives_the_same(model):
    images = [blotches(), blotches(90, 60, 1)]
    alone = [model.predict(image) for image in images]
    assert len(alone[0]) and alone[0] != alone[1] and alone[0].names == model.labels
    assert model.batch_predict(images) == list(model.stream(iter(images))) == alone
    assert len(model.predict(images[0], conf_threshold=0.9)) < len(alone[0])
    with pytest.raises(OptionError, match="topk does not apply to Namer"):
        model.predict(images[0], topk=2)
    with pytest.raises(InputError, match="Image 1 of the batch"):
        model.batch_predict([images[0], b"no image"])


def test_copies_outlive_the_original_and_keep_a_change_to_a_part(model):
    model.parts[1].topk = 3
    expected, copies = model.predict(blotches()), [model.clone(), pickle.loads(pickle.dumps(model))]
    model.close()
    assert not any(part.initialized for part in (model, *model.parts))
    with pytest.raises(StateError):
        model.predict(blotches())
    for twin in copies:
        with twin:
            assert twin.predict(blotches()) == expected
            assert twin.spec.parts[1].settings.topk == 3


def test_its_stages_are_the_work_of_its_parts(model):
    with model.stages(model.accept(blotches()), model.settings_for()) as stages:
        (found,), (named,) = stages["finding"]()[0], stages["naming"]()
    assert len(named) == len(found) > 0


def test_commands_take_it(folder, capsys):
    assert main(["inspect", str(folder), "--json", "--backend", "onnxruntime"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert [(part["role"], part["task"]) for part in facts["parts"]] == [
        ("finding", "detect"),
        ("naming", "classify"),
    ]
    assert main(["inspect", str(folder), "--no-backends"]) == 0
    assert capsys.readouterr().out.count("preprocessing") == 2
    job = ["predict", str(folder / "image.png"), "--model", str(folder), "--no-save", "--json", "-"]
    assert main([*job, "--backend", "onnxruntime"]) == 0
    assert json.loads(capsys.readouterr().out)["detections"]
    checked = verify_backends(folder, folder / "image.png", backends=["openvino"])
    assert checked.agrees


def test_models_that_make_no_pipeline_are_named(folder, tmp_path):
    for name in "ab":
        tiny_detector(tmp_path / f"{name}.onnx")
    with pytest.raises(ModelError, match=r"several models \(a.onnx, b.onnx\).*no pipeline"):
        deployrt.load(tmp_path)
    with pytest.raises(ModelError, match="Namer loads from a folder of its models"):
        deployrt.load(folder / "a", family="namer")
    with pytest.raises(OptionError, match=r"size= does not apply .* takes conf="):
        deployrt.load(folder, size=3)
