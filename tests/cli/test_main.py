import argparse
import json
import os
import signal
import subprocess
import sys

import pytest

import deployrt
from deployrt import Backend, Device, OptionError
from deployrt.cli import COMMANDS
from deployrt.cli.common import add_runtime_arguments, option_from, settle_bare_flags
from deployrt.cli.console import json_text, printable


def parse(line):
    parser = argparse.ArgumentParser()
    parser.add_argument("files", nargs="*")
    add_runtime_arguments(parser)
    return parser.parse_args(settle_bare_flags(line.split()))


def test_the_overview_lists_every_command_and_loads_nothing_heavy(python):
    heavy = {"cv2", "onnx", "openvino", "fastapi", "ray"}
    code = f"import sys, deployrt.cli as c; c.main([]); print(set(sys.modules) & {heavy})"
    ran = python("-c", code)
    assert all(f"\n    {command} " in ran.out for command in COMMANDS)
    assert ran.out.endswith("set()\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    ran = cli(command, "--help")
    assert ran.code == 0 and ran.out.startswith(f"usage: deployrt {command}")
    if command not in ("doctor", "cache", "export", "quantize"):
        assert all(flag in ran.out for flag in ("--device", "--use_trt", "--backend", "--fp16"))


def test_version(cli):
    assert cli("--version").out == f"deployrt {deployrt.__version__}\n"


@pytest.mark.parametrize(
    ("line", "device", "backend"),
    [
        ("", Device.CPU, Backend.UNKOWN),
        ("--device GPU", Device.GPU, Backend.UNKOWN),
        ("--use_trt", Device.GPU, Backend.TRT),
        ("--device gpu --use_trt True", Device.GPU, Backend.TRT),
        ("--device gpu --use_trt False", Device.GPU, Backend.UNKOWN),
        ("--use_trt=0", Device.CPU, Backend.UNKOWN),
        ("--backend ort", Device.CPU, Backend.ORT),
        ("--backend ort --device gpu", Device.GPU, Backend.ORT),
        ("--backend onnxruntime-cuda", Device.GPU, Backend.ORT),
        ("--backend OpenVINO", Device.CPU, Backend.OPENVINO),
        ("--backend paddle-gpu", Device.GPU, Backend.PDINFER),
    ],
)
def test_device_and_backend(line, device, backend):
    option = option_from(parse(line))
    assert (option.device, option.backend) == (device, backend)


def test_the_other_runtime_arguments():
    option = option_from(parse("--device gpu:2 --fp16 --strict --threads 3"))
    assert (option.device_id, option.strict, option.cpu_thread_num) == (2, True, 3)
    assert option.trt_option.enable_fp16 and option.ort_option.enable_fp16
    assert option_from(parse("--backend fastest")).pick_fastest and not option.pick_fastest


def test_fp16_on_the_cpu_is_not_dropped_silently(caplog):
    option_from(parse("--fp16"))
    assert "runs in FP32" in caplog.text


def test_a_bare_use_trt_leaves_the_next_file_alone():
    args = parse("--use_trt photo.jpg")
    assert (args.use_trt, args.files) == (True, ["photo.jpg"])


@pytest.mark.parametrize(
    "line", ["--use_trt --device cpu", "--use_trt --backend ort", "--backend openvino --device gpu"]
)
def test_contradictions(line):
    with pytest.raises(OptionError, match="contradicts"):
        option_from(parse(line))


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["guess"], 2, "invalid choice"),
        (["predict", "--conf", "50"], 2, "from 0 to 1"),
        (["predict", "--device", "npu"], 2, "cpu, gpu or gpu:N"),
        (["predict", "--workers", "2"], 2, "--workers needs --ray"),
        (["predict", "--ray", "."], 2, "before --ray"),
        (["predict", "-o", "out.jpg"], 2, "takes a folder"),
        (["predict", "absent.jpg"], 3, "absent.jpg does not exist"),
        (["predict", "."], 3, "No image or video"),
        (["predict", "--model", "models/absent"], 4, "no model at"),
        (["predict", "--model", "yolov8n"], 6, "404"),
    ],
)
def test_failures_are_one_message_and_an_exit_code(cli, words, code, message):
    ran = cli(*words)
    assert (ran.code, ran.out) == (code, "")
    assert message in ran.err.splitlines()[-1]


def test_names_stay_text():
    name = "图\x1b[2J\n\u202e" + os.fsdecode(b"\xff")
    assert printable(name) == r"图\x1b[2J\n\u202e\xff"
    assert printable("one\nerror: two", keep_lines=True) == "one\n  error: two"
    assert json.loads(json_text({name: "😀"})) == {"图\x1b[2J\n\u202e\\xff": "😀"}


@pytest.fixture
def long_run(shared, picodet, here):
    for number in range(500):
        (here / f"{number}.jpg").symlink_to(shared / "images" / "bus.jpg")
    words = ["-m", "deployrt", "predict", ".", "-m", picodet, "--no-save", "--coco", "found.json"]
    with subprocess.Popen(
        [sys.executable, *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A job that a shell put in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "0.jpg: 3 person, 1 bus\n"
        yield process
        process.kill()


def test_ctrl_c_keeps_what_was_found(long_run, here):
    long_run.stdout.readline()
    long_run.send_signal(signal.SIGINT)
    _, err = long_run.communicate()
    assert long_run.returncode == 130
    assert err.endswith("deployrt: interrupted\n") and "Traceback" not in err
    assert 4 <= len(json.loads((here / "found.json").read_text())) < 2000


def test_a_closed_pipe_ends_it_quietly(long_run):
    long_run.stdout.close()
    assert "rror" not in long_run.stderr.read()
    assert long_run.wait() == 141
