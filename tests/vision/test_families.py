"""What every row of the table of families must do, and how the table chooses between rows."""

import inspect
import json
import pickle
import subprocess
import sys

import onnx
import pytest
from support.family_samples import SAMPLES, STEPS, paddle_export
from support.graphs import parse
from support.tiny_models import blotches, option_for
from support.yolo_heads import write_yolo

import deployrt
from deployrt import ModelError, OptionError
from deployrt.cli import main
from deployrt.vision import families
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.loader import identify, load_spec

ROWS = {row.name: row for row in families.FAMILIES if row.model}
KEYWORDS = {"ImageClassifier": {"mean": 0.5, "std": 0.25}}
ONLY_BY_NAME = {"ResNet": {"family": "ResNet"}}
# Their classes take parts or specs, not files.
ONLY_THROUGH_LOAD = (
    "PPTinyPosePipeline",
    "PPOCR",
)
# Their outputs could be another task's, so a family of that task which the user names is believed.
SHAPED_LIKE = {
    "PPTinyPose": "semantic",
    "DirectionClassifier": "classify",
    "TextRecognizer": "detect",
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory, shared):
    return {name: SAMPLES[name](tmp_path_factory.mktemp(name), shared) for name in ROWS}


@pytest.mark.parametrize("name", ROWS)
class TestEveryRow:
    def test_it_claims_its_files_and_its_class_runs_them(self, name, samples):
        row, option = ROWS[name], option_for("onnxruntime")
        keywords = KEYWORDS.get(name, {})
        choice = {"task": row.model.task, **ONLY_BY_NAME.get(name, {})}
        with deployrt.load(samples[name], option, **choice, **keywords) as model:
            assert type(model) is row.model and model.spec.family == name
            result = model.predict(blotches())
            pickled = pickle.dumps(model)
            if not row.is_composite:
                assert pickle.loads(pickle.dumps(model.spec)).store.key == model.spec.store.key
        if name in ONLY_THROUGH_LOAD:
            twin = pickle.loads(pickled)
        else:
            twin = row.model(samples[name], option, **keywords)
        with twin:
            assert twin.predict(blotches()) == result

    def test_it_can_be_named_and_another_task_is_refused(self, name, samples):
        spec, evidence = identify(samples[name], family=name.lower(), **KEYWORDS.get(name, {}))
        assert (spec.family, evidence.rank) == (name, Rank.KEYWORD)
        found = "ImageClassifier" if name in ONLY_BY_NAME else name
        for task in {row.model.task for row in ROWS.values()} - {ROWS[name].model.task}:
            with pytest.raises(ModelError, match=f"is an? {found} model, as .* not '{task}'"):
                load_spec(samples[name], task=task)

    def test_its_keywords_are_those_of_its_class(self, name, samples):
        taken = inspect.signature(ROWS[name].model).parameters
        assert name in ONLY_THROUGH_LOAD or set(ROWS[name].keywords) <= set(taken)
        with pytest.raises(OptionError, match=f"colour= does not apply .* {name} model"):
            load_spec(samples[name], colour="red", **ONLY_BY_NAME.get(name, {}))

    def test_other_rows_describe_its_files_or_raise_our_error(self, name, samples):
        for other in ROWS.keys() - {name}:
            try:
                spec = load_spec(samples[name], family=other)
            except ModelError as error:
                missing = samples[name].with_name("infer_cfg.yml")
                assert str(samples[name]) in str(error) or f"{missing} is missing" in str(error)
            else:
                assert spec.family in (name, other)
                assert ROWS[other].model.task in (ROWS[name].model.task, SHAPED_LIKE.get(name))

    def test_inspect_gives_the_reason(self, name, samples, capsys):
        given = KEYWORDS.get(name, {}) | ONLY_BY_NAME.get(name, {})
        flags = [f"--{flag}={value}" for flag, value in given.items()]
        command = ["inspect", str(samples[name]), "--no-backends", *flags]
        assert main([*command, "--json"]) == 0
        facts = json.loads(capsys.readouterr().out)
        assert (facts["family"], facts["task"]) == (name, ROWS[name].model.task)
        assert main(command) == 0
        assert facts["reason"] and f"as {facts['reason']}" in capsys.readouterr().out


def test_a_warm_start_of_any_family_imports_no_graph_library(samples):
    paths = [path for name, path in samples.items() if name not in KEYWORDS | ONLY_BY_NAME]
    for path in paths:
        load_spec(path)
    code = (
        "import sys; from deployrt.vision.loader import load_spec;"
        "[load_spec(path) for path in sys.argv[1:]]; print({'onnx', 'onnx_ir'} & {*sys.modules})"
    )
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True)
    assert done.stdout.strip() == b"set()", done.stderr


def test_a_tie_gives_both_reasons_and_the_keyword_settles_it(samples, monkeypatch):
    rival = ROWS["YOLOv8Cls"]._replace(recognise=lambda clues: Evidence(Rank.GRAPH, "it says so"))
    monkeypatch.setattr(families, "FAMILIES", (rival, *families.FAMILIES))
    path = samples["YOLOv8"]
    both = (
        'YOLOv8Cls, as it says so; or YOLOv8, as its graph.*family="YOLOv8Cls" or family="YOLOv8"'
    )
    with pytest.raises(ModelError, match=both):
        load_spec(path)
    assert load_spec(path, family="YOLOv8").family == load_spec(path, task="detect").family
    assert families.choose(Clues(samples["PicoDet"]))[0].name == "PicoDet"


@pytest.mark.parametrize(
    "given", [{"task": "paint"}, {"family": "R-CNN"}, {"family": "DETR", "task": "classify"}]
)
def test_an_unknown_task_or_family_lists_the_known(given, samples):
    with pytest.raises(OptionError, match="must be one of"):
        load_spec(samples["DETR"], **given)


def test_the_flags_are_the_keywords(tmp_path, capsys):
    command = ["inspect", str(write_yolo(tmp_path / "m.onnx", "objectness")), "--no-backends"]
    assert main(command) == 4
    assert main([*command, "--num_classes", "3", "--size", "64x96", "--task", "detect"]) == 0
    assert "YOLOv5 (onnx)" in capsys.readouterr().out


def test_a_sidecar_outranks_everything(samples, tmp_path):
    path = deployrt.export_model(samples["PicoDet"], tmp_path / "a.onnx", "onnxruntime").model_file
    assert "decoder" not in json.loads(path.with_suffix(".deployrt.json").read_text())
    for given in (path, path.with_suffix(".deployrt.json")):
        assert identify(given, family="PicoDet")[1].rank == Rank.SIDECAR
    with pytest.raises(ModelError, match="is a PicoDet model"):
        load_spec(path, family="YOLOv8")


def test_the_class_that_a_refusal_names_loads_our_export(samples, tmp_path):
    path = deployrt.export_model(samples["PicoDet"], tmp_path / "a.onnx", "onnxruntime").model_file
    for wrong in (deployrt.YOLOv8, deployrt.PPYOLOE):
        with pytest.raises(ModelError, match=r"(with |deployrt\.)PicoDet"):
            wrong(path)
    with deployrt.PicoDet(path, option_for("onnxruntime")) as model:
        assert model.labels == ("a", "b", "c")


def test_a_config_counts_only_if_it_fits(tmp_path):
    paddle_export(tmp_path, "PicoDet", image="renamed")
    assert load_spec(tmp_path).family == "PicoDet"
    model = onnx.load(write_yolo(tmp_path / "model.onnx", "deepstream"))
    model.graph.input[0].name = "input"
    for node in model.graph.node:
        node.input[:] = ["input" if name == "images" else name for name in node.input]
    onnx.save(model, tmp_path / "model.onnx")
    assert load_spec(tmp_path).family == "YOLOv5"


@pytest.mark.parametrize(
    ("listed", "names"), [("[a, b, c, d]", ()), ("[a, b]", ("a", "b")), ("[a, b, c]", None)]
)
def test_names_that_are_not_as_many_as_the_classes(listed, names, tmp_path, caplog):
    folder = paddle_export(tmp_path, "PicoDet", labels=listed)
    assert load_spec(folder).labels == (("a", "b", "c") if names is None else names)
    assert ("classes, but the model has 3" in caplog.text) == (names is not None)
    caplog.clear()
    assert load_spec(folder, labels=["x", "y", "z"]).labels == ("x", "y", "z")
    assert "the model has" not in caplog.text
    with pytest.raises(ModelError, match="3 classes, but labels= gives 1"):
        load_spec(folder, labels=["x"])


@pytest.mark.parametrize("config", ["inference.yml", "infer_cfg.yaml"])
def test_the_config_that_is_given_is_the_one_that_is_read(config, tmp_path):
    text = (paddle_export(tmp_path, "PicoDet") / "infer_cfg.yml").read_text()
    for name in (config, "mine.yml"):
        (tmp_path / name).write_text(text.replace("[a, b, c]", "[x, y, z]"))
    assert load_spec(tmp_path).labels[0] == "a"
    assert load_spec(tmp_path / config).labels[0] == "x"
    with pytest.raises(ModelError, match="pass this as config_file="):
        load_spec(tmp_path / "mine.yml")
    assert load_spec(tmp_path, config_file=tmp_path / "mine.yml").labels[0] == "x"


@pytest.mark.parametrize(
    ("outputs", "config", "message"),
    [
        ("float[1] a, float[1] b", None, "only sums.*Export the model again"),
        ("float[M,10] a, int32[1] b", None, "rotated boxes"),
        ("float[1,17,8,8] a", f"metric: KeyPointTopDownCOCOEval\nPreprocess: {STEPS}", "keypoint"),
        ("float[1,1,8,8] a", "Global: {model_name: PP-OCRv5_det}", "PaddleX's 'PP-OCRv5_det'"),
    ],
)
def test_paddles_other_exports_are_named(outputs, config, message, tmp_path):
    paddle_export(tmp_path, "YOLO")
    text = f"(float[1,3,8,8] image) => ({outputs}) {{ a = Abs(image) b = Neg(image) }}"
    onnx.save(parse(text), tmp_path / "model.onnx")
    if config:
        (tmp_path / "infer_cfg.yml").write_text(config)
    with pytest.raises(ModelError, match=message):
        load_spec(tmp_path)
