"""Classes, label maps and keypoints. The argument is the folder of test data."""

import json
import pickle
import re
import shutil
import sys
import tempfile

import cv2
import fastdeploy as fd
import numpy as np

scratch = tempfile.TemporaryDirectory()
image = cv2.imread(sys.argv[1] + "/images/000000014439.jpg")[:320, :480].copy()
option = fd.RuntimeOption()
option.use_ort_backend()
option.set_cpu_thread_num(1)


def files(entry, stem, config):
    shutil.unpack_archive(f"{sys.argv[1]}/zoo/paddle/{entry}.tar.xz", scratch.name)
    names = (f"{stem}.pdmodel", f"{stem}.pdiparams", config)
    return [f"{scratch.name}/{entry}/{name}" for name in names]


def form(result):
    """How it prints, less its decimals, and the keys of its JSON."""
    return [re.sub(r"-?\d+\.\d{6}", "F", str(result)), list(as_json(result))]


def as_json(result):
    return json.loads(fd.vision.fd_result_to_json(result))


def some(values, count=40):
    flat = np.ravel(values)
    return flat[:: len(flat) // count + 1].tolist()


def by_parts(model_files, tensors):
    option.set_model_path(*model_files[:2])
    runtime = fd.Runtime(option)
    return runtime.infer({runtime.get_input_info(0).name: tensors[0].numpy()})


exact, close = {}, {}

parts = files("pp_lcnet", "inference", "inference_cls.yaml")
classifier = fd.vision.classification.PaddleClasModel(*parts, runtime_option=option)
result = classifier.predict(im=image, topk=3)
classifier.postprocessor.topk = 2
tensors = fd.vision.classification.PaddleClasPreprocessor(parts[2]).run([image])
others = [
    classifier.batch_predict(images=[image, image[::-1].copy()])[1],
    fd.vision.classification.PaddleClasPostprocessor(topk=4).run(by_parts(parts, tensors))[0],
    fd.vision.utils.json_to_classify(as_json(result)),
    pickle.loads(pickle.dumps(result)),
]
exact["classes"] = [classifier.model_name(), form(result), result.feature, tensors[0].shape]
exact["class ids"] = [one.label_ids for one in (result, *others)]
close["class scores"] = [score for one in (result, *others) for score in one.scores]

parts = files("pp_liteseg_small", "model", "deploy.yaml")
segmenter = fd.vision.segmentation.PaddleSegModel(*parts, runtime_option=option)
result = segmenter.predict(image=image)
tensors, sizes = fd.vision.segmentation.PaddleSegPreprocessor(parts[2]).run([image])
others = [
    segmenter.clone().batch_predict(image_list=[image])[0],
    fd.vision.segmentation.PaddleSegPostprocessor(parts[2]).run(by_parts(parts, tensors), sizes)[0],
    fd.vision.utils.json_to_segmentation(as_json(result)),
    pickle.loads(pickle.dumps(result)),
]
exact["map"] = [segmenter.model_name(), form(result), result.shape, result.score_map, sizes]
exact["labels"] = some(result.label_map)
exact["same labels"] = [one.label_map == result.label_map for one in others]
exact["tinted"] = some(fd.vision.vis_segmentation(image, result, weight=0.3), 100)
label = result.label_map[0]
swapped = fd.vision.swap_background(image, image[:99, :99].copy(), result, background_label=label)
exact["swapped"] = some(swapped, 100)

parts = files("pp_humanseg_softmax", "model", "deploy.yaml")
segmenter = fd.vision.segmentation.PaddleSegModel(*parts, runtime_option=option)
segmenter.postprocessor.store_score_map = True
result = segmenter.predict(image)
exact["scored map"] = [form(result)[0].splitlines()[11:], result.contain_score_map]
exact["scored labels"] = some(result.label_map)
map_scores = some(result.score_map)
preprocessor = fd.vision.segmentation.PaddleSegPreprocessor(parts[2])
preprocessor.is_vertical_screen = True
exact["upright"] = preprocessor.run([image])[0][0].shape

parts = files("pp_tinypose", "model", "infer_cfg.yml")
poser = fd.vision.keypointdetection.PPTinyPose(*parts, runtime_option=option)
result = poser.predict(input_image=image)
folder = sys.argv[1] + "/models/picodet_s_trained/"
parts = [folder + name for name in ("model.pdmodel", "model.pdiparams", "infer_cfg.yml")]
detector = fd.vision.detection.PicoDet(*parts, runtime_option=option)
pipeline = fd.pipeline.PPTinyPose(det_model=detector, pptinypose_model=poser)
pipeline.detection_model_score_threshold = 0.5
people = pipeline.predict(input_image=image)
exact["joints"] = [poser.model_name(), poser.use_dark, form(result), len(people.keypoints)]
exact["nobody"] = form(pipeline.predict(np.zeros_like(image)))
exact["drawn"] = list(fd.vision.vis_keypoint_detection(image, people, conf_threshold=0.2).shape)
close["joint scores"] = fd.vision.utils.json_to_keypoint(as_json(result)).scores
close["people's scores"] = people.scores

scratch.cleanup()
record = {**exact, "close": close, "map scores": map_scores, "places": result.keypoints}
print("RECORD", json.dumps(record))
