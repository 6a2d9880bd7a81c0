"""Real exports against their frameworks' own results."""

import tarfile

import cv2
import numpy as np
import pytest

import deployrt
from deployrt.vision import classification

ENTRIES = {
    "paddle/pp_lcnet": (".", "PaddleClasModel", ()),
    "paddle/paddlex_lcnet": (".", "PaddleClasModel", ("tench, Tinca tinca",)),
    "torch/yolov8n_cls": ("yolov8n-cls.onnx", "YOLOv8Cls", ("tench",)),
}


@pytest.fixture(scope="session")
def zoo(shared, tmp_path_factory):
    root = tmp_path_factory.mktemp("zoo")
    for entry in ENTRIES:
        with tarfile.open(shared / "zoo" / f"{entry}.tar.xz") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                path = root / entry / member.name.rpartition("/")[2]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    return root


@pytest.mark.parametrize("entry", ENTRIES)
def test_the_frameworks_own_results(zoo, shared, entry, any_option):
    file, family, first_label = ENTRIES[entry]
    expected, stems = np.load(zoo / entry / "expected.npz"), ("000000014439", "bus")
    images = [cv2.imread(str(shared / "images" / f"{stem}.jpg")) for stem in stems]
    option = any_option(max_batch_size=2)
    with deployrt.load(zoo / entry / file, option) as model:
        assert type(model) is getattr(classification, family) and model.labels[:1] == first_label
        on_gpu = option.device == deployrt.Device.GPU
        assert model.pipeline.startswith("preprocessing on the GPU") == on_gpu
        alone = [model.predict(image, topk=5) for image in images]
        for results in (alone, model.batch_predict(images, 5), model.stream(images, 5)):
            for stem, result in zip(stems, results, strict=True):
                assert result.label_ids == expected[f"{stem}/label_ids"].tolist()
                np.testing.assert_allclose(result.scores, expected[f"{stem}/scores"], atol=1e-4)


def test_a_program_for_fastdeploy(zoo, shared):
    folder, image = zoo / "paddle/pp_lcnet", cv2.imread(str(shared / "images/bus.jpg"))
    files = [str(folder / f"inference{end}") for end in (".pdmodel", ".pdiparams", "_cls.yaml")]
    with deployrt.vision.classification.PPLCNet(*files, runtime_option=None) as model:
        assert model.model_name() == "PaddleClas/Model"
        assert model.predict(im=image).label_ids == [715]
        model.postprocessor.topk = 2
        (result,) = model.batch_predict([image])
        assert result.label_ids == [715, 603]
        tensors = classification.PaddleClasPreprocessor(files[2]).run([image])
        outputs = model.runtime.infer(tensors)
    (by_hand,) = classification.PaddleClasPostprocessor(topk=2).run(outputs)
    assert by_hand.label_ids == result.label_ids
    assert by_hand.scores == pytest.approx(result.scores, abs=1e-5)
