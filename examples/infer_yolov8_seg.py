"""Outline each object of a photo with a YOLO -seg model, and draw the masks."""

from common import build_option, parse_arguments

import deployrt

args = parse_arguments(__doc__)
if not args.model_dir:
    raise SystemExit("Give --model a file from: yolo export model=yolo11n-seg.pt format=onnx")
model = deployrt.vision.detection.YOLOv8Seg(args.model_dir, build_option(args))

result = model.predict(args.image)
assert result.instance_masks is not None
for label, score, mask in zip(
    result.label_ids, result.scores, result.instance_masks.full(), strict=True
):
    print(f"class {label}, score {score:.2f}: {mask.sum()} pixels")

result.save("visualized_result.jpg", args.image)
print("Saved visualized_result.jpg")
