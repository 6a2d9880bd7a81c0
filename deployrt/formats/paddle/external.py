"""paddle2onnx, for programs with operators that we do not convert.

It runs in a process of its own, because it aborts on some models.
"""

from __future__ import annotations

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import onnx_ir as ir

from deployrt.errors import UnsupportedModelError
from deployrt.extras import install_hint
from deployrt.formats.paddle.builder import OPSET
from deployrt.formats.paddle.nms_cut import NMS_TYPES
from deployrt.formats.paddle.program import Program
from deployrt.formats.paddle.versions import version_gap
from deployrt.log import logger

MAX_CONVERSION_SECONDS = 900
_CAUSE = re.compile(r"error|unsupported|what\(\):", re.IGNORECASE)
# The default optimize_tool installs packages.
_SCRIPT = f"""
import sys, paddle2onnx
program, weights, result = sys.argv[1:]
paddle2onnx.export(program, weights, result, opset_version={OPSET}, optimize_tool=None)
"""


def convert_with_paddle2onnx(
    program_file: Path, weights_file: Path, network: Program, our_reason: str
) -> ir.Model:
    """``program_file`` lies in a scratch folder. ``our_reason`` starts the message of a failure."""

    def failure(reason: str) -> UnsupportedModelError:
        return UnsupportedModelError(f"{our_reason}. {reason}")

    if not all(map(importlib.util.find_spec, ("paddle", "paddle2onnx"))):
        hope = "paddle2onnx or Paddle Inference may take it"
        if network.has_control_flow:
            hope = "Its graph has loops or branches, so it needs the paddle extra"
        raise failure(f"{hope}. {install_hint('paddle')}")
    if any(operator.type in NMS_TYPES for operator in network.live_operators()):
        raise failure(
            "Its NMS cannot be cut off, and paddle2onnx would change what that NMS keeps. "
            "Only Paddle Inference runs it."
        )
    types = network.inner_types.union(operator.type for operator in network.operators)
    if network.has_control_flow and "where_index" in types:  # It crashes, after seconds.
        raise failure("Its loops or branches depend on the data. Only Paddle Inference runs it.")
    logger.info("%s. Trying paddle2onnx.", our_reason)
    result = program_file.with_name("converted.onnx")
    weights = str(weights_file) if network.weights else ""
    try:
        process = subprocess.run(
            [sys.executable, "-c", _SCRIPT, str(program_file), weights, str(result)],
            cwd=program_file.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=MAX_CONVERSION_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise failure(f"paddle2onnx did not finish in {MAX_CONVERSION_SECONDS} s.") from error
    # It may also report success and leave an empty file.
    if process.returncode != 0 or not result.is_file() or result.stat().st_size == 0:
        gap = version_gap(network)
        raise failure(f"paddle2onnx failed too: {_complaint(process)}. {gap}".rstrip())
    model = ir.load(result)
    ir.external_data.load_to_model(model)
    if not _adopt_interface(model.graph, network):
        raise failure("paddle2onnx gave a graph with other inputs or outputs.")
    return model


def _complaint(process: subprocess.CompletedProcess[bytes]) -> str:
    text = re.sub(r"\x1b\[[0-9;]*m", "", process.stdout.decode(errors="replace"))
    # After an abort Paddle prints a stack and a summary, which say only that it was aborted.
    before_abort = re.split(r"C\+\+ Traceback|Error Message Summary", text)[0]
    lines = (before_abort if "is detected by the operating system" in text else text).splitlines()
    causes = [line.strip() for line in lines if _CAUSE.search(line)]
    return " ".join(causes[-2:])[:400].rstrip(".") or f"it ended with status {process.returncode}"


def _adopt_interface(graph: ir.Graph, network: Program) -> bool:
    """Give the graph the inputs and outputs that the program declares."""
    inputs = {value.name: value for value in graph.inputs}
    if set(inputs) != set(network.inputs) or len(graph.outputs) != len(network.outputs):
        return False
    graph.inputs.clear()
    for spec in network.with_batch_pinned().input_specs():
        value = inputs[spec.name]
        if value.shape is not None and spec.shape and spec.shape[0] > 0:
            value.shape = ir.Shape([spec.shape[0], *value.shape[1:]])
        graph.inputs.append(value)
    for value, output in zip(graph.outputs, network.outputs, strict=True):
        value.name = output.name
    return True
