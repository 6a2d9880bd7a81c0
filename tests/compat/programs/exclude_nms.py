"""NMS outside the graph, with FastDeploy's settings."""

import json

import fastdeploy as fd
import numpy as np

random = np.random.RandomState(0)
corners = random.uniform(0, 60, (2, 40, 2))
boxes = np.concatenate([corners, corners + random.uniform(20, 60, (2, 40, 2))], 2).astype("float32")
scores = (random.uniform(0, 1, (2, 3, 40)) ** 12).astype("float32")

postprocessor = fd.C.vision.detection.PaddleDetPostprocessor()
postprocessor.apply_nms()
results = {"default": postprocessor.run([boxes, scores])}
nms = fd.C.vision.detection.NMSOption()
nms.score_threshold, nms.nms_threshold, nms.keep_top_k, nms.background_label = 0.1, 0.2, 6, 1
postprocessor.set_nms_option(nms)
results["changed"] = postprocessor.run([boxes, scores])

record = {f"{name} {image}": str(results[name][image]) for name in results for image in (0, 1)}
print("RECORD", json.dumps(record))
