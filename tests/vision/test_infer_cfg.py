import pytest
from support.capped import run_capped

from deployrt.configs import textfiles
from deployrt.configs.infer_cfg import read_infer_cfg
from deployrt.configs.labels import COCO_LABELS
from deployrt.errors import ModelError
from deployrt.ops.image import steps as s

CONFIG = """\
arch: PicoDet
draw_threshold: 0.4
Preprocess:
- interp: 2
  keep_ratio: false
  target_size: [320, 416]
  type: Resize
- {is_scale: true, mean: [0.5, 0.4, 0.3], std: [0.2, 0.2, 0.2], type: NormalizeImage}
- type: Permute
label_list:
- yes
- no
- 007
- 1.50
- null
- 12:30
- 行人
NMS: {name: MultiClassNMS, keep_top_k: 100, score_threshold: 1e-3, normalized: False}
fpn_stride: [8, 16]
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "infer_cfg.yml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_infer_cfg(path)

    return read


def test_every_field_and_labels_stay_text(read):
    config = read(CONFIG)
    assert config.preprocessing.steps == (
        s.Resize((320, 416), False, 2),
        s.NormalizeImage((0.5, 0.4, 0.3), (0.2, 0.2, 0.2)),
        s.Permute(),
    )
    assert config.labels == ("yes", "no", "007", "1.50", "null", "12:30", "行人")
    assert (config.arch, config.draw_threshold, config.fpn_stride) == ("PicoDet", 0.4, (8, 16))
    assert config.nms == {
        "name": "MultiClassNMS",
        "keep_top_k": 100,
        "score_threshold": 0.001,
        "normalized": False,
    }
    assert not config.mask and read(CONFIG + "mask: true").mask


@pytest.mark.parametrize(
    ("entry", "step"),
    [
        ("type: Resize, target_size: 608", s.Resize((608, 608), True, 1)),
        ("type: NormalizeImage, norm_type: none", s.NormalizeImage(0, 1, True, "none")),
        ("type: PadStride, stride: 32", s.PadStride(32)),
        ("type: PadStride, stride: -1", s.PadStride(-1)),
        ("type: Pad, size: [64, 96]", s.Pad((64, 96), 114)),
        ("type: Pad, size: 64, fill_value: [1., 2., 3.]", s.Pad(64, (1, 2, 3))),
        ("type: LetterBoxResize, target_size: [608, 1088]", s.LetterBoxResize((608, 1088))),
        ("type: WarpAffine, keep_res: True, down_ratio: 4", s.WarpAffine(True, 31, 512, 512)),
        ("type: Resize_Mult32, limit_side_len: 736, limit_type: min", s.ResizeMult32(736, "min")),
    ],
)
def test_every_step_with_paddledetections_defaults(read, entry, step):
    assert read(f"Preprocess: [{{{entry}}}]").preprocessing.steps == (step,)


@pytest.mark.parametrize(
    "content",
    [
        CONFIG.encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        CONFIG.replace("\n", "\r\n"),
        f"# A note\n---\n{CONFIG}\n---\n",
        CONFIG.replace("[320, 416]", "!!python/tuple [320.0, '416']"),
        "size: &id001 [320, 416]\n" + CONFIG.replace("[320, 416]", "*id001"),
        "base: &base {interp: 2}\n" + CONFIG.replace("interp: 2", "<<: *base"),
        CONFIG + "mask:\n",
    ],
    ids=["bom", "utf-16", "crlf", "markers", "tuple", "alias", "merge", "blank-value"],
)
def test_the_file_as_people_save_it(read, content):
    assert read(content) == read(CONFIG)


def test_real_exports(shared):
    paths = list((shared / "models").rglob("infer_cfg.yml"))
    assert paths
    for config in map(read_infer_cfg, paths):
        assert config.labels == COCO_LABELS
        assert config.preprocessing.plan.interpolation == "cubic"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("type: Permute", "type: LoadImages", "'LoadImages'.*Resize, NormalizeImage"),
        ("type: Permute", "Permute", "step 3 has no type"),
        ("interp: 2", "interpolation: 2", "Resize has no setting 'interpolation'"),
        ("interp: 2", "interp: 9", "interp must be a whole number from 0 to 4"),
        ("keep_ratio: false", "keep_ratio: maybe", "keep_ratio must be true or false"),
        ("[320, 416]", "", "Resize needs a value for target_size"),
        *(
            ("[320, 416]", size, "target_size must be")
            for size in ("0", "-1", "[1, 2, 3]", "[]", "320.5", "1e9", "nan", ".inf", "9" * 5000)
        ),
        ("[320, 416]", "16000", "over 67,108,864 pixels"),
        ("[0.2, 0.2, 0.2]", "[0.2, 0, 0.2]", "std must not be zero"),
        ("[0.5, 0.4, 0.3]", "[0.5, 0.4]", "mean must be one number, or one for each colour"),
        ("[0.5, 0.4, 0.3]", "[0.5, nan, 1e300]", "mean must be numbers"),
        ("is_scale: true", "norm_type: minmax", "norm_type must be mean_std or none"),
        ("0.4\n", "40\n", "draw_threshold must be a number from 0 to 1"),
        ("[8, 16]", "[8, 0]", "fpn_stride must be"),
        ("[8, 16]", "8", "fpn_stride must be a list"),
        ("- 007", "- sign: stop", "class 2 .* Put it in quotes"),
        ("  keep_ratio", "\tkeep_ratio", r"not valid YAML at line 5.*\\tkeep_ratio"),
        ("keep_ratio: ", "keep_ratio:\xa0", r"not valid YAML at line \d"),
        ("Preprocess", "Deploy", "no Preprocess section"),
        ("fpn_stride", "---\nfpn_stride", "one YAML document"),
        ("[8, 16]", "&a [*a]", "contains itself"),
    ],
    ids=lambda value: value[:30],
)
def test_absurd_values_are_named_with_the_file(read, old, new, message):
    with pytest.raises(ModelError, match=message) as caught:
        read(CONFIG.replace(old, new))
    assert "infer_cfg.yml" in str(caught.value) and len(str(caught.value)) < 500


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("arch: YOLO\nPreprocess:\n", "lists no steps"),
        (CONFIG.encode("gbk"), "line 17.*save it as UTF-8"),
        (b"\n\x10\0\0\0model", "binary data"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=["empty", "cut", "gbk", "binary", "lfs"],
)
def test_wrong_files(read, content, message):
    with pytest.raises(ModelError, match=message):
        read(content)


def test_a_missing_file_or_a_folder(tmp_path):
    for path in (tmp_path / "infer_cfg.yml", tmp_path):
        with pytest.raises(ModelError, match=f"Cannot read .*{path.name}"):
            read_infer_cfg(path)


def test_a_file_cut_anywhere_raises_only_our_error(read):
    data, refused = CONFIG.encode(), 0
    for length in range(len(data)):
        try:
            read(data[:length])
        except ModelError:
            refused += 1
    assert refused > 100


def test_tags_run_nothing(read, tmp_path):
    read(f"{CONFIG}note: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    assert not (tmp_path / "made").exists()


def test_the_largest_real_label_lists_fit(read):
    names = "".join(f"- class number {label}\n" for label in range(22_000))
    assert len(read(f"Preprocess: [type: Permute]\nlabel_list:\n{names}").labels) == 22_000


def test_limits_hold_under_a_cap_on_memory_and_time(tmp_path):
    def chain(link):
        return "a0: &a0 {k: x}\n" + "".join(f"a{i + 1}: &a{i + 1} {link(i)}\n" for i in range(2000))

    files = {
        "8 MB": "#" * (textfiles.MAX_BYTES + 1),
        "nest": "[" * 1_000_000,  # Some versions of libyaml refuse this before we do.
        "32 levels": "- " * 1_000_000,
        "of 32 levels": chain(lambda i: f"[*a{i}]"),
        "250,000 values": chain(lambda i: f"[*a{i}, *a{i}, *a{i}]"),
        "of 250,000 values": chain(lambda i: f"{{<<: [*a{i}, *a{i}]}}"),
        "limit of 250,000": "[" + "1," * 2_000_000 + "]",
        "the limit of 250,000": f"[&a {'x' * 2**20}" + ", *a" * 9999 + "]",
    }
    for number, text in enumerate(files.values()):
        (tmp_path / str(number)).write_text(text)
    setup = """
        from deployrt.errors import ModelError
        from deployrt.configs.infer_cfg import read_infer_cfg
    """
    code = f"""
        for number in range({len(files)}):
            try:
                read_infer_cfg(f"{tmp_path}/{{number}}")
            except ModelError as error:
                print(error)
    """
    errors = run_capped(setup, code, megabytes=100, cpu_seconds=10).splitlines()
    for expected, error in zip(files, errors, strict=True):
        assert expected in error
