"""How much each layer alone changes the results when it is quantised."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, replace_node
from deployrt.jobs.progress import OnProgress, Progress, reported
from deployrt.quantize.network import FloatNetwork
from deployrt.quantize.rounding import RoundedLayer
from deployrt.vision.pipeline.picture import Picture

_CHOSEN = "deployrt/quantised layer"  # An input: the number of the one layer to quantise.


def sensitivities(
    network: FloatNetwork,
    rounded: Mapping[str, RoundedLayer],
    pictures: Sequence[Picture],
    distance: Callable[[Any, Any], float],
    progress: OnProgress | None,
) -> dict[str, float]:
    """``distance`` takes a result in floats, and a loose one that should hold its findings."""
    spec, session = network.spec, network.open(_switchable(network, rounded))
    scoring = spec.settings_for("score")
    faintest = spec.decoder.keywords(scoring).get("conf_threshold")
    loose = spec.settings_for("loose", conf_threshold=faintest)
    feeds = [network.feeds(picture) for picture in pictures]

    def results(layer: int, settings: Any) -> Iterator[Any]:
        for picture, inputs in zip(pictures, feeds, strict=True):
            chosen = {_CHOSEN: np.array(layer, np.int64)}
            outputs = session.run(list(spec.decoder.outputs), inputs | chosen)
            yield spec.decoder.decode(outputs, 0, picture, settings)

    expected = list(results(-1, scoring))
    stage = Progress("Finding sensitive layers", "layer", 0, len(rounded))
    return {
        name: sum(map(distance, expected, results(number, loose)))
        for number, name in reported(enumerate(rounded), stage, progress)
    }


def rounds_in_float(errors: Mapping[str, float]) -> Iterator[list[str]]:
    """Ever more of the worst layers: each round halves the error that is left. It ends with half
    of the layers, as a model with fewer in INT8 is not worth having."""
    order = sorted(errors, key=errors.__getitem__, reverse=True)
    count, most = 0, len(order) // 2
    while count < most:
        left = np.cumsum([errors[name] for name in order[count:]])
        count = min(most, count + 1 + int(np.searchsorted(left, left[-1] / 2)))
        count = count if left[-1] else most
        yield order[:count]


def _switchable(network: FloatNetwork, rounded: Mapping[str, RoundedLayer]) -> ir.Model:
    """One graph for all the trials, in which each layer is an If."""
    model, nodes = network.copy()
    chosen = ir.val(_CHOSEN, ir.DataType.INT64, ir.Shape([]))
    model.graph.inputs.append(chosen)
    for number, (name, layer) in enumerate(rounded.items()):
        node = nodes[name]
        outer, quantised, plain = (Builder(model, node) for _ in range(3))
        for branch in (quantised, plain):
            branch.anchor = None
            branch.graph = ir.Graph([], [], nodes=[], name=outer.name("branch"))
        pair = layer.step, np.int8(0)
        levels = quantised("QuantizeLinear", quantised("Mul", node.inputs[0], layer.gains), *pair)
        operands = quantised("DequantizeLinear", levels, *pair), layer.weights, layer.bias
        for branch, inputs in ((quantised, operands), (plain, node.inputs)):
            conv = branch.node("Conv", *inputs)
            conv.attributes.update(node.attributes)
            conv.outputs[0].type = ir.TensorType(ir.DataType.FLOAT)
            branch.graph.outputs.append(conv.outputs[0])
        is_chosen = outer("Equal", chosen, number)
        either = outer("If", is_chosen, then_branch=quantised.graph, else_branch=plain.graph)
        replace_node(model, node, either)
    return model
