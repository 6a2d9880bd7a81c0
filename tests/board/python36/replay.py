"""Usage: replay.py BUNDLE CASES.json ARRAYS.npz RESULTS.npz. Runs NMS and preprocessing alone."""

import json
import sys

import numpy as np

bundle, cases, arrays, output = sys.argv[1:]
sys.path.insert(0, bundle)
from bundle_runner import nms, preprocess, settings  # noqa: E402

arrays, results = np.load(arrays), {}
with open(cases) as file:
    for number, case in enumerate(json.load(file)):
        given = [arrays[name] for name in case["arrays"]]
        if "nms" in case:
            boxes, scores, labels = nms.detect(case["layout"], given, settings.Nms(**case["nms"]))
            results[str(number)] = np.column_stack([labels, scores, boxes])
        else:
            preprocessor = preprocess.Preprocessor(settings.Preprocessing(**case["preprocessing"]))
            for image in given:  # The last must show no trace of the others.
                place = preprocessor.run(image)
            results[str(number)] = preprocessor.tensor[0]
            results[f"{number} place"] = np.array(place)
np.savez(output, **results)
