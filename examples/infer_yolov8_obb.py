"""Find rotated boxes in a photo with a YOLO -obb model, print their corners, and draw them."""

from common import build_option, parse_arguments

import deployrt

args = parse_arguments(__doc__)
if not args.model_dir:
    raise SystemExit("Give --model a file from: yolo export model=yolo11n-obb.pt format=onnx")
model = deployrt.vision.detection.YOLOv8OBB(args.model_dir, build_option(args))

result = model.predict(args.image)
print(result)

result.save("visualized_result.jpg", args.image)
print("Saved visualized_result.jpg")
