import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.networks import run_source
from support.yolov5_reference import DEPTHS, RELEASES, WIDTHS, Reference

from deployrt.errors import ModelError, OptionError
from deployrt.formats.wts import WtsSource, text

COCO_ANCHORS = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]


def check(reference, folder, size=(64, 128), without=(), **overrides):
    images = np.random.default_rng(1).normal(0, 3, (2, 3, *size)).astype(np.float32)
    expected = reference(images)
    assert np.abs(expected[0] - expected[1])[:, 4:].max() > 1e-3, "the image must matter"
    source = WtsSource(reference.write(folder / "model.wts", without), size=size, **overrides)
    (actual,) = run_source(source, images=images)
    np.testing.assert_allclose(actual[..., 4:], expected[..., 4:], atol=1e-5)
    np.testing.assert_allclose(actual[..., :4], expected[..., :4], atol=2e-3, rtol=1e-5)
    return source


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    reference = Reference(classes=1)
    reference(np.zeros((1, 3, 32, 32)))
    return reference.write(tmp_path_factory.mktemp("wts") / "small.wts")


def edited(small, folder, change):
    path = folder / "edited.wts"
    path.write_bytes(change(small.read_text()).encode())
    return WtsSource(path)


@pytest.mark.parametrize("release", RELEASES)
def test_each_layout_equals_a_separate_forward_pass(release, tmp_path):
    # Large enough for the pools of the coarsest level to differ.
    overrides = {"activation": "leaky_relu"} if release == "v2.0" else {}
    check(Reference(release, depth=0.67), tmp_path, (64, 576), **overrides)


@pytest.mark.parametrize(("scale", "classes"), list(zip("nsmlx", (1, 2, 4, 12, 80), strict=True)))
def test_depth_width_and_classes_come_from_the_tensors(scale, classes, tmp_path):
    reference = Reference(classes=classes, depth=DEPTHS[scale], width=WIDTHS[scale] / 8)
    assert check(reference, tmp_path).describe().outputs[0].shape == (-1, 504, 5 + classes)


def test_one_class_yolov5s_of_the_first_release(tmp_path):
    reference = Reference("v1.0", classes=1, width=WIDTHS["s"])
    check(reference, tmp_path, (64, 64))
    with pytest.raises(ModelError, match=r"model\.18\.weight holds 2304 .* needs 32640"):
        WtsSource(tmp_path / "model.wts", num_classes=80).describe()


@pytest.mark.parametrize("changes", [{"fused": True}, {"per_cell": 4}])
def test_fused_weights_and_other_anchor_counts(changes, tmp_path):
    check(Reference(**changes), tmp_path)


@pytest.mark.parametrize("release", ["v1.0", "v5.0", "v7.0"])
@pytest.mark.parametrize("missing", [".anchors", ".anchor_grid"])
def test_either_anchor_tensor_is_enough(release, missing, tmp_path):
    source = check(Reference(release), tmp_path, without=[missing])
    assert "anchors" not in source.describe().notes[0]


def test_missing_anchors_default_to_coco_and_say_so(tmp_path):
    source = check(Reference(anchors=COCO_ANCHORS), tmp_path, without=[".anchors", ".anchor_grid"])
    assert f"anchors={COCO_ANCHORS}" in source.describe().notes[0]


def test_overrides_replace_every_default(tmp_path):
    reference = Reference(activation="relu")
    overrides = {"activation": "relu", "anchors": reference.anchors}
    source = check(reference, tmp_path, without=[".anchors", ".anchor_grid"], **overrides)
    assert source.describe().notes == ()
    assert source.fingerprint() != WtsSource(source.path).fingerprint()
    assert pickle.loads(pickle.dumps(source)).fingerprint() == source.fingerprint()


def test_the_ambiguous_activation_is_reported(tmp_path):
    (note,) = check(Reference("v3.1"), tmp_path).describe().notes
    assert 'activation="hardswish" (v2.0 needs "leaky_relu")' in note


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content.replace("\n", "\r\n"),
        lambda content: "\ufeff" + content.rstrip(),
        lambda content: "\n" + content.replace("\n", " \n\n").replace(" ", " \t"),
    ],
)
def test_other_spellings_read_the_same(change, small, tmp_path):
    expected, actual = text.read_wts(small), text.read_wts(edited(small, tmp_path, change).path)
    assert actual.keys() == expected.keys()
    assert all(np.array_equal(actual[key], expected[key]) for key in expected)


def with_tensor(line):
    def change(content):
        count, rest = content.split("\n", 1)
        return f"{int(count) + 1}\n{rest}{line}\n"

    return change


def with_first_value(key, digits):
    def change(content):
        start = content.index("  ", content.index(key)) + 2
        return content[:start] + digits + content[start + 8 :]

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c[:200], r"model\.0\.conv\.weight declares 216 values but holds 19"),
        (lambda c: c[:201], r"model\.0\.conv\.weight declares 216 values but holds 19"),
        (lambda c: c[: c.index("model.1.")], r"declares 350 tensors but holds 6, ending at"),
        (lambda c: c[: c.index("model.1.") + 9], "has no count"),
        (lambda c: c + "extra 1 00000000\n", "extra is beyond the 350"),
        (lambda c: "<html>" + c, r"not a \.wts file"),
        (lambda c: "999999999\n", "the limit is"),
        (lambda c: "1\nx 999999999999 00000000", "declares 999999999999 values but holds 1"),
        (lambda c: c.replace("model.4.cv2.", "model.4.cvx."), r"lacks the tensor model\.4\.cv2"),
        (with_first_value("model.1.conv.weight", "7fc00000"), r"model\.1\.conv\.weight .* NaN"),
        (with_first_value("model.1.bn.weight", "7f7fffff"), r"model\.1\.bn\.weight .* beyond"),
        (with_first_value("model.1.conv.weight", "0.123456"), "not eight hexadecimal"),
        (with_first_value("model.1.bn.running_var", "bf800000"), "running_var is negative"),
        (with_tensor("model.0.bn.bias 1 00000000"), "appears twice"),
        (with_tensor("model.9.se.weight 1 00000000"), r"no place for, starting with model\.9\.se"),
        (with_tensor("model.24.strides 3 40800000 41000000 41800000"), r"strides is \[4"),
        (with_tensor("model.24.proto.cv1.conv.weight 1 00000000"), "segmentation"),
        (with_tensor("model.22.dfl.conv.weight 1 00000000"), "YOLOv8"),
    ],
)
def test_damage_is_named(change, message, small, tmp_path):
    with pytest.raises(ModelError, match=rf"edited\.wts.*{message}"):
        edited(small, tmp_path, change).describe()


def test_a_tensor_of_another_width_names_both_counts(tmp_path):
    reference = Reference()
    reference(np.zeros((1, 3, 32, 32)))
    reference.tensors["model.1.conv.weight"] = np.ones(100)
    with pytest.raises(ModelError, match=r"model\.1\.conv\.weight holds 100 values, .* need 72"):
        WtsSource(reference.write(tmp_path / "model.wts")).describe()


def test_the_size_limit(small, monkeypatch):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 1000)
    with pytest.raises(ModelError, match="larger than the limit"):
        WtsSource(small).describe()


@pytest.mark.parametrize(
    "overrides",
    [
        {"size": 100},
        {"size": 10**6},
        {"size": "640"},
        {"activation": "gelu"},
        {"anchors": [[1, 2, 3]] * 3},
        {"anchors": [[1, -2]] * 3},
        {"num_classes": 0},
    ],
)
def test_bad_overrides(overrides, small):
    with pytest.raises(OptionError, match=next(iter(overrides))):
        WtsSource(small, **overrides).describe()


def test_anchors_must_fit_the_head(small):
    with pytest.raises(ModelError, match="3 levels of 3 anchors, but anchors= gives 3 levels of 1"):
        WtsSource(small, anchors=[[10, 10]] * 3).describe()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=8))
def test_any_damage_gives_a_model_or_a_model_error(small, place, removed, inserted):
    content = small.read_bytes()
    start = content.rfind(b"\n", 0, int(place * len(content))) + removed
    path = small.with_name("fuzzed.wts")
    path.write_bytes(content[:start] + inserted + content[start + removed // 4 :])
    try:
        assert WtsSource(path).describe().outputs[0].shape == (-1, 25200, 6)
    except ModelError as error:
        assert "fuzzed.wts" in str(error)
