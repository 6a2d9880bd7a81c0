"""Send an image to the FastDeploy route of a server, and print the result."""

import argparse
import json
from urllib.request import Request, urlopen

import deployrt as fd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--url", default="http://127.0.0.1:8000/fd/detect")
parser.add_argument("--image", default=fd.utils.get_detection_test_image())
args = parser.parse_args()

payload = {
    "data": {"image": fd.serving.utils.cv2_to_base64(args.image)},
    "parameters": {"conf_threshold": 0.5},
}
request = Request(args.url, json.dumps(payload).encode(), {"Content-Type": "application/json"})
with urlopen(request) as response:
    print(fd.vision.utils.json_to_detection(json.load(response)["result"]))
