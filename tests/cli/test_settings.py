"""Every setting can be reached from a command, and is advised by its flag."""

import argparse
import ast
import pickle
import re
from pathlib import Path

import pytest

import deployrt
from deployrt import Device, RuntimeOption
from deployrt.cli import main
from deployrt.cli.advice import in_flags
from deployrt.cli.common import add_runtime_arguments, option_from
from deployrt.cli.family_flags import add_family_arguments, family_keywords, flag_for, load_keywords
from deployrt.errors import OptionError
from deployrt.vision.families import FAMILIES


def parsed(words):
    parser = argparse.ArgumentParser()
    add_runtime_arguments(parser)
    add_family_arguments(parser)
    return parser.parse_args(words.split())


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("gpu", (Device.GPU, 0, False)),
        ("CUDA:1", (Device.GPU, 1, False)),
        ("auto", (Device.GPU, 0, True)),
        ("cpu", (Device.CPU, 0, False)),
    ],
)
def test_a_device_may_be_named(name, fields):
    assigned = RuntimeOption()
    assigned.device = name
    for option in (RuntimeOption(device=name), assigned, pickle.loads(pickle.dumps(assigned))):
        assert (option.device, option.device_id, option.gpu_optional) == fields


def test_a_name_without_a_number_keeps_the_one_given():
    assert RuntimeOption(device="gpu", device_id=2).device_id == 2
    with pytest.raises(OptionError, match="auto, cpu, gpu or gpu:N, not 'tpu'"):
        RuntimeOption(device="tpu")


@pytest.mark.parametrize(
    "command", ["predict", "eval", "serve", "bench", "verify", "inspect", "export", "quantize"]
)
def test_every_keyword_of_every_family_has_a_flag(command, capsys):
    assert main([command, "--help"]) == 0
    words = capsys.readouterr().out.replace(",", " ").split()
    assert {flag_for(name) for row in FAMILIES if row.model for name in row.keywords} <= {*words}


def test_values_take_the_type_of_their_keyword():
    given = parsed("--size 64x96 --num_classes 3 --anchors [[1,2],[3,4]] --config-file 2024")
    assert family_keywords(given) == {
        "size": (64, 96),
        "num_classes": 3,
        "anchors": [[1, 2], [3, 4]],
        "config_file": "2024",
    }


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ('assuming size=640, activation="silu": a', "assuming --size 640, --activation silu: a"),
        ("assuming anchors=[[1, 2], [3, 4]]: a", 'assuming --anchors "[[1,2],[3,4]]": a'),
        ("Pass num_classes=.", "Pass --num-classes."),
        ("Pass num_classes=3.", "Pass --num-classes 3."),
        ("or set option.compare_backends = False to", "or pass --no-compare to"),
        (
            "Call option.trt_option.set_shape('x', min, opt, max).",
            "Pass --trt-shape x=MIN,OPT,MAX.",
        ),
        ("size=64/a.onnx, b/size=64 and nms=True", "size=64/a.onnx, b/size=64 and nms=True"),
    ],
)
def test_advice_is_reworded(message, reworded):
    assert in_flags(message) == reworded


def test_a_wts_file_advises_flags_that_silence_it(shared, capsys):
    model, photo = shared / "models" / "yolov5n_person_trained", shared / "images" / "bus.jpg"
    command = ["predict", str(photo), "--model", str(model), "--no-save", "--no-compare"]
    assert main(command) == 0
    printed = capsys.readouterr()
    assert "assuming --size 640, --activation silu" in printed.err
    assert "bus.jpg: 3 of class 0" in printed.out
    assert main([*command, "--size", "64", "--activation", "silu"]) == 0
    assert "assuming" not in capsys.readouterr().err


def test_load_takes_the_models_keywords_and_a_device(shared):
    path, option = shared / "models" / "yolov5n_person_trained", RuntimeOption(device="gpu")
    option.compare_backends = False
    with deployrt.load(path, option, labels=["man"], size=64, num_classes=1, device="cpu") as model:
        assert model.labels == ("man",) and model.runtime.inputs[0].shape[2:] == (64, 64)
        assert str(model.report).startswith("openvino: works")
    assert option.device == Device.GPU


def texts_in(node):
    """Its strings but docstrings, with 1 for each value of an f-string."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(one.value if isinstance(one, ast.Constant) else "1" for one in node.values)
    elif isinstance(node, ast.Constant):
        yield str(node.value)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


def test_no_message_advises_a_keyword_of_load_at_the_command_line():
    keyword = re.compile(rf"(?<=\s)({'|'.join(load_keywords())})=")
    messages = []
    for file in Path(deployrt.__file__).parent.rglob("*.py"):
        if keyword.search(text := file.read_text("utf-8")) and "compat" not in file.parts:
            messages += filter(keyword.search, texts_in(ast.parse(text)))
    assert len(messages) > 10
    assert [message for message in messages if keyword.search(in_flags(message))] == []


def test_the_advised_flags_reach_the_option():
    option = option_from(parsed("--no-compare --trt-shape x=1x8,2x8,4x8 --precision BF16"))
    assert not option.compare_backends and option.precision == "bf16"
    assert option.trt_option.shapes["x"].max == (4, 8)
    with pytest.raises(OptionError, match="--fp16 contradicts --precision fp32"):
        option_from(parsed("--fp16 --precision fp32"))
