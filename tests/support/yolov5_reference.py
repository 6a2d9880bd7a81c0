"""YOLOv5 in plain NumPy, from each release's layer table. It shares nothing with the reader.

Running it invents the weights that it needs, under the names that PyTorch would give them.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

DEPTHS = {"n": 0.33, "s": 0.33, "m": 0.67, "l": 1.0, "x": 1.33}
WIDTHS = {"n": 0.25, "s": 0.5, "m": 0.75, "l": 1.0, "x": 1.25}

ACTIVATIONS = {
    "silu": lambda x: x / (1 + np.exp(-x)),
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "leaky_relu": lambda x: np.where(x > 0, x, 0.1 * x),
    "relu": lambda x: np.maximum(x, 0),
}

# A layer is a kind and its numbers: filters, then repeats and shortcut, or the layer it joins.
FOCUS = "focus 64, down 128, csp 128 3 1, down 256, csp 256 9 1, down 512, csp 512 9 1, "
MODERN = "stem 64, down 128, csp 128 3 1, down 256, csp 256 6 1, down 512, csp 512 9 1, "
NECK = (
    "conv 512, up, cat 6, csp 512 3 0, conv 256, up, cat 4, csp 256 3 0, "
    "down 256, cat 14, csp 512 3 0, down 512, cat 10, csp 1024 3 0, detect 17 20 23"
)
NECK_P6 = (
    "conv 768, up, cat 8, csp 768 3 0, conv 512, up, cat 6, csp 512 3 0, "
    "conv 256, up, cat 4, csp 256 3 0, down 256, cat 20, csp 512 3 0, "
    "down 512, cat 16, csp 768 3 0, down 768, cat 12, csp 1024 3 0, detect 23 26 29 32"
)
NECK_V1 = (
    "conv 512, up, cat 6, csp 512 3 0, conv 256, up, cat 4, csp 256 3 0, predict, "
    "down 256, cat 14, csp 512 3 0, predict, down 512, cat 10, csp 1024 3 0, predict, "
    "detect 26 22 18"
)
SPP = "down 1024, spp 1024 5 9 13, csp 1024 3 0, "
P6 = "down 768, csp 768 3 1, down 1024, "
RELEASES = {
    "v1.0": (FOCUS + SPP + NECK_V1, "leaky_relu"),
    "v2.0": (FOCUS + SPP + NECK, "leaky_relu"),
    "v3.1": (FOCUS + SPP + NECK, "hardswish"),
    "v5.0": (FOCUS + SPP + NECK, "silu"),
    "v5.0-p6": (FOCUS + P6 + "spp 1024 3 5 7, csp 1024 3 0, " + NECK_P6, "silu"),
    "v7.0": (MODERN + "down 1024, csp 1024 3 1, sppf 1024, " + NECK, "silu"),
    "v7.0-p6": (MODERN + P6 + "csp 1024 3 1, sppf 1024, " + NECK_P6, "silu"),
}


class Reference:
    def __init__(self, release="v7.0", classes=2, depth=0.33, width=1 / 32, **changes):
        self.table, activation = RELEASES[release]
        self.release, self.classes, self.depth, self.width = release, classes, depth, width
        self.act = ACTIVATIONS[changes.get("activation", activation)]
        self.fused = changes.get("fused", False)
        self.random = np.random.default_rng(0)
        levels = 4 if "p6" in release else 3
        sides = self.random.integers(4, 30, (levels, changes.get("per_cell", 3), 2))
        self.anchors = np.array(
            changes.get("anchors", sides * 2 ** np.arange(levels)[:, None, None])
        )
        self.anchors = self.anchors.reshape(levels, -1, 2)
        self.tensors = {}

    def __call__(self, images):
        x, outputs = images.astype(np.float64), []
        for index, layer in enumerate(self.table.split(", ")):
            kind, *numbers = layer.split()
            name, numbers = f"model.{index}", [int(number) for number in numbers]
            if kind == "detect":
                return self.detect(name, [outputs[i] for i in numbers], images.shape[2])
            if kind == "predict":
                outputs.append(self.predict(name, x))
                continue
            if kind == "cat":
                x = np.concatenate([x, outputs[numbers[0]]], 1)
            elif kind == "up":
                x = x.repeat(2, 2).repeat(2, 3)
            else:
                filters = math.ceil(numbers[0] * self.width / 2) * 2
                x = getattr(self, kind)(name, x, filters, *numbers[1:])
            outputs.append(x)

    def write(self, path, without=()):
        tensors = {k: v for k, v in self.tensors.items() if not k.endswith(tuple(without))}
        lines = [
            f"{key} {values.size}  {values.astype('>f4').tobytes().hex(' ', 4)}\n"
            for key, values in tensors.items()
        ]
        path.write_text("".join([f"{len(lines)}\n", *lines]))
        return path

    def tensor(self, key, shape, low, high):
        if key not in self.tensors:
            self.tensors[key] = self.random.uniform(low, high, shape).astype(np.float32)
        return self.tensors[key]

    def convolve(self, name, x, filters, kernel=1, stride=1, pad=0, bias=False):
        bound = (2 if bias else 0.2) / math.sqrt(x.shape[1] * kernel**2)
        weight = self.tensor(f"{name}.weight", (filters, x.shape[1], kernel, kernel), -bound, bound)
        padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
        windows = sliding_window_view(padded, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]
        y = np.tensordot(windows, weight, [(1, 4, 5), (1, 2, 3)]).transpose(0, 3, 1, 2)
        return y + self.tensor(f"{name}.bias", (filters, 1, 1), -0.3, 0.3) if bias else y

    def normalise(self, name, x):
        shape = (x.shape[1], 1, 1)
        # Statistics near the first batch's keep the deepest layers in play. The variances are
        # small, so that the wrong epsilon shows.
        spread = x.var() + 0.002
        scale = self.tensor(f"{name}.weight", shape, 0.5, 0.9)
        shift = self.tensor(f"{name}.bias", shape, -0.3, 0.3)
        mean = self.tensor(f"{name}.running_mean", shape, -0.02, 0.02)
        variance = self.tensor(f"{name}.running_var", shape, 0.8 * spread, 1.2 * spread)
        self.tensor(f"{name}.num_batches_tracked", (), 1, 1)
        epsilon = 1e-4 if self.release == "v1.0" else 1e-3
        return (x - mean) / np.sqrt(variance + epsilon) * scale + shift

    def conv(self, name, x, filters, kernel=1, stride=1, pad=0):
        y = self.convolve(f"{name}.conv", x, filters, kernel, stride, pad, self.fused)
        return self.act(y if self.fused else self.normalise(f"{name}.bn", y))

    def stem(self, name, x, filters):
        return self.conv(name, x, filters, 6, 2, 2)

    def down(self, name, x, filters):
        return self.conv(name, x, filters, 3, 2, 1)

    def focus(self, name, x, filters):
        patches = [x[:, :, row::2, column::2] for row, column in ((0, 0), (1, 0), (0, 1), (1, 1))]
        return self.conv(f"{name}.conv", np.concatenate(patches, 1), filters, 3, 1, 1)

    def csp(self, name, x, filters, repeats, shortcut):
        half = filters // 2
        y = self.conv(f"{name}.cv1", x, half)
        for unit in range(max(round(repeats * self.depth), 1)):
            z = self.conv(f"{name}.m.{unit}.cv1", y, half)
            y = self.conv(f"{name}.m.{unit}.cv2", z, half, 3, 1, 1) + y * shortcut
        if self.release >= "v4":
            both = np.concatenate([y, self.conv(f"{name}.cv2", x, half)], 1)
            return self.conv(f"{name}.cv3", both, filters)
        both = [self.convolve(f"{name}.cv3", y, half), self.convolve(f"{name}.cv2", x, half)]
        both = ACTIVATIONS["leaky_relu"](self.normalise(f"{name}.bn", np.concatenate(both, 1)))
        return self.conv(f"{name}.cv4", both, filters)

    def spp(self, name, x, filters, *kernels):
        x = self.conv(f"{name}.cv1", x, x.shape[1] // 2)
        pools = [x]
        for kernel in kernels:
            margins = [(0, 0), (0, 0), *[(kernel // 2, kernel // 2)] * 2]
            padded = np.pad(x, margins, constant_values=-np.inf)
            pools.append(sliding_window_view(padded, (kernel, kernel), (2, 3)).max((4, 5)))
        return self.conv(f"{name}.cv2", np.concatenate(pools, 1), filters)

    def sppf(self, name, x, filters):
        return self.spp(name, x, filters, 5, 9, 13)

    def predict(self, name, x):
        return self.convolve(name, x, self.anchors.shape[1] * (5 + self.classes), bias=True)

    def detect(self, name, levels, image_height):
        strides = np.array([image_height // level.shape[2] for level in levels])
        anchors = self.anchors[np.log2(strides // 8).astype(int)]
        self.tensors[f"{name}.anchors"] = anchors / strides[:, None, None]
        self.tensors[f"{name}.anchor_grid"] = anchors
        rows = {}
        for index, (x, stride) in enumerate(zip(levels, strides, strict=True)):
            x = x if self.release == "v1.0" else self.predict(f"{name}.m.{index}", x)
            batch, _, height, width = x.shape
            y = 1 / (1 + np.exp(-x.reshape(batch, -1, 5 + self.classes, height, width)))
            y = y.transpose(0, 1, 3, 4, 2)
            grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height)))
            y[..., :2] = (y[..., :2] * 2 - 0.5 + grid) * stride
            y[..., 2:4] = (y[..., 2:4] * 2) ** 2 * anchors[index][:, None, None]
            rows[stride] = y.reshape(batch, -1, 5 + self.classes)
        return np.concatenate([rows[stride] for stride in sorted(rows)], 1)
