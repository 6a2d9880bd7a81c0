"""Find objects in a photo with YOLOv8 or YOLO11, print them, and draw them."""

import cv2
from common import build_option, parse_arguments

import deployrt

args = parse_arguments(__doc__)
model_path = args.model_dir or deployrt.download_model("yolov8s")
model = deployrt.YOLOv8(model_path, build_option(args))

image = cv2.imread(args.image)
result = model.predict(image)
print(result)

drawn = deployrt.vis_detection(image, result, model.labels, score_threshold=0.5)
cv2.imwrite("visualized_result.jpg", drawn)
print("Saved visualized_result.jpg")
