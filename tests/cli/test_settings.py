"""Every setting can be reached from a command, and is advised by its flag."""

import argparse
import pickle

import pytest

from deployrt import Device, RuntimeOption
from deployrt.cli import main
from deployrt.cli.advice import in_flags
from deployrt.cli.common import add_runtime_arguments, option_from
from deployrt.cli.family_flags import add_family_arguments, family_keywords, flag_for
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


@pytest.mark.parametrize("command", ["predict", "eval", "serve", "bench", "verify", "inspect"])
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
    command = ["inspect", str(shared / "models" / "yolov5n_person_trained")]
    assert main(command) == 0
    assert "assuming --size 640, --activation silu" in capsys.readouterr().err
    assert main([*command, "--size", "64", "--activation", "silu"]) == 0
    assert "assuming" not in capsys.readouterr().err


def test_the_advised_flags_reach_the_option():
    option = option_from(parsed("--no-compare --trt-shape x=1x8,2x8,4x8 --precision BF16"))
    assert not option.compare_backends and option.precision == "bf16"
    assert option.trt_option.shapes["x"].max == (4, 8)
    with pytest.raises(OptionError, match="--fp16 contradicts --precision fp32"):
        option_from(parsed("--fp16 --precision fp32"))
