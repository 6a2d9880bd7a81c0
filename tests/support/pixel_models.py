"""Models whose answers can be read off the image: each of its colours is a class, or a joint."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

RESIZE = "{type: Resize, target_size: [48, 32]}"
POSE_CONFIG = """\
metric: KeyPointTopDownCOCOEval
arch: HRNet
Preprocess:
- {type: TopDownEvalAffine, trainsize: [48, 64]}
- {type: NormalizeImage, mean: [0, 0, 0], std: [1, 1, 1], is_scale: true}
- {type: Permute}
label_list: [keypoint]
"""


def _save(folder, nodes, name, shape, outputs, **weights):
    folder.mkdir(parents=True, exist_ok=True)
    graph = helper.make_graph(
        nodes,
        "pixels",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", 3, *shape])],
        [helper.make_tensor_value_info(*output) for output in outputs],
        [numpy_helper.from_array(value, key) for key, value in weights.items()],
    )
    opsets = [helper.make_opsetid("", 13)]
    save(helper.make_model(graph, opset_imports=opsets, ir_version=8), folder / "model.onnx")
    return folder


def tiny_segmenter(folder, transforms=RESIZE, last="none", size=(32, 48), more=""):
    """The classes are red, green and blue. ``last`` is PaddleSeg's output_op."""
    end = {
        "none": helper.make_node("Identity", ["scores"], ["y"]),
        "softmax": helper.make_node("Softmax", ["scores"], ["y"], axis=1),
        "argmax": helper.make_node("ArgMax", ["scores"], ["y"], axis=1, keepdims=0),
    }[last]
    output = (TensorProto.INT64, ["N", *size]) if last == "argmax" else (1, ["N", 3, *size])
    nodes = [helper.make_node("Conv", ["x", "w"], ["scores"]), end]
    _save(folder, nodes, "x", size, [("y", *output)], w=2 * np.eye(3, dtype="f")[..., None, None])
    steps = ", ".join(filter(None, [transforms, "{type: Normalize}"]))
    config = f"Deploy:\n  output_op: {last}\n  transforms: [{steps}]\n{more}"
    (folder / "deploy.yaml").write_text(config)
    return folder


def tiny_poser(folder, config=POSE_CONFIG, joints=3):
    """Joint j's heat map is the colour j % 3, at half the size."""
    weights = np.tile(np.eye(3, dtype="f")[np.arange(joints) % 3, :, None, None] / 4, (2, 2))
    nodes = [helper.make_node("Conv", ["image", "w"], ["maps"], strides=[2, 2])]
    _save(folder, nodes, "image", (64, 48), [("maps", 1, ["N", joints, 32, 24])], w=weights)
    (folder / "infer_cfg.yml").write_text(config)
    return folder


def stripes(height, width):
    """A BGR image, and its labels: red above, green below on the left, blue on the right."""
    labels = np.zeros((height, width), np.uint8)
    labels[height // 2 :] = 1
    labels[height // 2 :, 3 * width // 4 :] = 2
    return (255 * np.eye(3)[::-1]).astype(np.uint8)[labels], labels


def spots(height, width, places):
    """A BGR image with a red, a green and a blue Gaussian, each at its (x, y)."""
    y, x = np.mgrid[:height, :width]
    planes = [np.exp(-((x - a) ** 2 + (y - b) ** 2) / (width / 12) ** 2) for a, b in places]
    return np.rint(255 * np.dstack(planes[::-1])).astype(np.uint8)
