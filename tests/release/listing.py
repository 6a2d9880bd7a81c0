"""Lists what a program can name: modules, members, arguments and flags. It runs on any release."""

import argparse
import enum
import importlib
import inspect
from dataclasses import is_dataclass
from types import SimpleNamespace
from unittest import mock

import deployrt
from deployrt import cli

MODULES = """
    deployrt deployrt.errors deployrt.export deployrt.hub deployrt.option deployrt.option.enums
    deployrt.option.setters deployrt.runtime deployrt.scaleout deployrt.serving
    deployrt.serving.handler deployrt.serving.server deployrt.serving.utils deployrt.utils
    deployrt.vision deployrt.vision.detection deployrt.vision.evaluation deployrt.vision.result
    deployrt.vision.utils
""".split()  # noqa: SIM905
# What those names hand out, in the folder of recorded files.
OBJECTS = """
    option option.trt_option option.ort_option option.openvino_option option.paddle_infer_option
    option.profiling yolo yolo.preprocessor yolo.postprocessor yolo.nms yolo.preprocessing
    yolo.report yolo.report.chosen yolo.runtime yolo.runtime.get_input_info(0) paddle
    paddle.preprocessor paddle.postprocessor deployrt.DetectionResult() deployrt.C.FDTensor()
    deployrt.C deployrt.C.vision deployrt.vision.visualize deployrt.vision.detection.NMSOption()
    deployrt.serving.ServerLimits() deployrt.BackendError("reason","cure")
    deployrt.export_model("models/yolov8.onnx","listed.onnx")
    deployrt.vision.evaluation.evaluate(yolo,"photos","annotations.json")
""".split()  # noqa: SIM905
VARYING = {"seconds", "seconds_per_image", "version", "detail", "pipeline", "name", "trtexec"}
PROTOCOLS = {"__len__", "__iter__", "__getitem__", "__bool__", "__enter__", "__exit__", "__call__"}


def objects():
    scope = {
        "deployrt": deployrt,
        "option": deployrt.RuntimeOption(),
        "yolo": deployrt.load("models/yolov8.onnx"),
        "paddle": deployrt.load("models/paddle"),
    }
    found = {name: importlib.import_module(name) for name in MODULES}
    return found | {expression: eval(expression, scope) for expression in OBJECTS}


def members(owner):
    """The public names of a module, class or object, less those that another library gave it."""
    if inspect.ismodule(owner):
        if hasattr(owner, "__getattr__"):
            return sorted({*dir(owner), *owner.__all__})
        own = [
            n for n, one in vars(owner).items() if getattr(one, "__module__", 0) == owner.__name__
        ]
        return sorted(getattr(owner, "__all__", None) or [n for n in own if n[0] != "_"])
    kind = owner if inspect.isclass(owner) else type(owner)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("deployrt")]
    names = {name for base in ours for name in vars(base)}
    if kind is not owner:
        names = {name for name in names if not inspect.isroutine(getattr(kind, name, None))}
        names |= {name for base in ours for name in inspect.get_annotations(base)}
        names |= set(getattr(owner, "__dict__", ()))
    elif issubclass(kind, enum.Enum):
        names |= set(kind.__members__)
    elif is_dataclass(kind):
        names -= set(kind.__dataclass_fields__)  # An object's, not the class's.
    return sorted(n for n in names if (n[0] != "_" or n in PROTOCOLS) and hasattr(owner, n))


def describe(value, name=""):
    """A function's arguments, a constant's value, or ``None`` for anything else."""
    if isinstance(value, enum.Enum):
        return f"{value.name} = {value.value}"
    if isinstance(value, bool | int | float | str):
        return None if name in VARYING or "/" in str(value) else repr(value)
    if not callable(value) or isinstance(value, enum.EnumMeta | SimpleNamespace):
        return None
    try:
        arguments = inspect.signature(value).parameters.values()
    except ValueError:  # An exception's are written in C.
        return None
    return [" ".join([one.name, one.kind.name.lower(), *_default(one)]) for one in arguments]


def _default(argument):
    if argument.default is argument.empty:
        return []
    if callable(argument.default):
        return ["a function"]
    shown = describe(argument.default)
    return [shown if isinstance(shown, str) else repr(argument.default)]


def flags(command):
    """Each flag and positional argument, as the command's own parser has them."""
    with (
        mock.patch.object(
            argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=SystemExit
        ) as parse,
        mock.patch.object(argparse.ArgumentParser, "parse_intermixed_args", parse),
    ):
        cli.main([command])
    actions = parse.call_args.args[0]._actions
    positional = [action for action in actions if not action.option_strings]
    return {
        name: {
            "nargs": action.nargs,
            "required": action.required,
            "choices": action.choices and sorted(map(str, action.choices)),
            "default": None if action.default is None else str(action.default),
        }
        for action in actions
        for name in action.option_strings or [f"positional {positional.index(action)}"]
        if name not in ("-h", "--help")
    }
