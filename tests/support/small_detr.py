"""A tiny DETR checkpoint with made-up weights, under each set of names that transformers uses."""

import json
import zlib

import numpy as np
from safetensors.numpy import save_file

WIDTH, QUERIES, LABELS = 16, 3, ("cat", "犬")
BACKBONE = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [16, 16, 24, 32],
    "depths": [1, 2, 1, 1],
    "out_features": ["stage4"],
}
CONFIG = {
    "model_type": "detr",
    "architectures": ["DetrForObjectDetection"],
    "use_timm_backbone": False,
    "backbone_config": BACKBONE,
    "d_model": WIDTH,
    "num_queries": QUERIES,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 24,
    "id2label": dict(enumerate(LABELS)),
}


def noise(seed, shape):
    """In [-1, 1), and the same in every NumPy, since the expected values are stored."""
    steps = np.arange(1, np.prod(shape) + 1).reshape(shape) + zlib.crc32(seed.encode()) % 9973
    return (steps**2 * 7919 % 10007 / 5003.5 - 1).astype(np.float32)


def images():
    return noise("images", (2, 3, 70, 100)) * np.float32([1, 3]).reshape(2, 1, 1, 1)


def tensors(timm=False, version=4):
    made = {}

    def add(seed, name, *shape, norm=False):
        """Values follow ``seed``, so that they are the same under every name."""
        weight = noise(seed, shape)
        made[f"{name}.weight"] = 1 + weight / 4 if norm else weight * 2.5 / weight[0].size ** 0.5
        made[f"{name}.bias"] = noise(seed + "b", shape[:1]) / 8

    def conv(timm_names, own_name, *shape):
        root = "model.backbone." + ("conv_encoder.model" if version == 4 else "model")
        own_names = f"{own_name}.convolution", f"{own_name}.normalization"
        weight, norm = (f"{root}.{name}" for name in (timm_names if timm else own_names))
        add(own_name, weight, *shape)
        del made[f"{weight}.bias"]
        add(own_name + "n", norm, shape[0], norm=True)
        made[f"{norm}.running_mean"] = noise(own_name + "m", shape[:1]) / 8
        made[f"{norm}.running_var"] = noise(own_name + "v", shape[:1]) / 2 + 1.5

    conv(("conv1", "bn1"), "embedder.embedder", 8, 3, 7, 7)
    inputs = 8
    for stage, outputs in enumerate(BACKBONE["hidden_sizes"]):
        for block in range(BACKBONE["depths"][stage]):
            old, own = f"layer{stage + 1}.{block}", f"encoder.stages.{stage}.layers.{block}"
            inner = outputs // 4
            shapes = (inner, inputs, 1, 1), (inner, inner, 3, 3), (outputs, inner, 1, 1)
            for i, shape in enumerate(shapes):
                conv((f"{old}.conv{i + 1}", f"{old}.bn{i + 1}"), f"{own}.layer.{i}", *shape)
            if block == 0:
                names = f"{old}.downsample.0", f"{old}.downsample.1"
                conv(names, f"{own}.shortcut", outputs, inputs, 1, 1)
            inputs = outputs

    out, mlp = ("out_proj", "") if version == 4 else ("o_proj", "mlp.")
    for layer in ("model.encoder.layers.0", "model.decoder.layers.0", "model.decoder.layers.1"):
        for kind in ("self_attn", "encoder_attn") if "decoder" in layer else ("self_attn",):
            for part in ("q_proj", "k_proj", "v_proj", out):
                add(layer + kind + part[0], f"{layer}.{kind}.{part}", WIDTH, WIDTH)
            add(layer + kind, f"{layer}.{kind}_layer_norm", WIDTH, norm=True)
        add(layer + "1", f"{layer}.{mlp}fc1", 24, WIDTH)
        add(layer + "2", f"{layer}.{mlp}fc2", WIDTH, 24)
        add(layer, f"{layer}.final_layer_norm", WIDTH, norm=True)
    add("norm", "model.decoder.layernorm", WIDTH, norm=True)
    add("projection", "model.input_projection", WIDTH, inputs, 1, 1)
    add("classes", "class_labels_classifier", len(LABELS) + 1, WIDTH)
    for i, outputs in enumerate((WIDTH, WIDTH, 4)):
        add(f"box{i}", f"bbox_predictor.layers.{i}", outputs, WIDTH)
    made["model.query_position_embeddings.weight"] = noise("queries", (QUERIES, WIDTH)) * 3
    return made


def write(folder, weights=None, processor=None, **config):
    folder.mkdir(exist_ok=True)
    save_file(weights or tensors(), folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    processor = processor or {"size": {"shortest_edge": 64, "longest_edge": 96}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder
