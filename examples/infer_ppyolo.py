"""Find objects in a photo with PP-YOLO, print them, and draw them."""

import cv2
from common import build_option, parse_arguments

import deployrt

args = parse_arguments(__doc__)
model_dir = args.model_dir or deployrt.download_model("ppyolo_r50vd_dcn_1x_coco")
model = deployrt.PPYOLO(model_dir, build_option(args))

image = cv2.imread(args.image)
result = model.predict(image)
print(result)

drawn = deployrt.vis_detection(image, result, model.labels, score_threshold=0.5)
cv2.imwrite("visualized_result.jpg", drawn)
print("Saved visualized_result.jpg")
