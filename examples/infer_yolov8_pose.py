"""Find people's keypoints in a photo with a YOLO -pose model, and draw their skeletons."""

from common import build_option, parse_arguments

import deployrt

args = parse_arguments(__doc__)
if not args.model_dir:
    raise SystemExit("Give --model a file from: yolo export model=yolo11n-pose.pt format=onnx")
model = deployrt.vision.detection.YOLOv8Pose(args.model_dir, build_option(args))

result = model.predict(args.image)
for score, points in zip(result.scores, result.keypoints_array, strict=True):
    x, y, _ = points[0]
    print(f"score {score:.2f}: {(points[:, 2] > 0.5).sum()} seen, the first at {x:.0f}, {y:.0f}")

result.save("visualized_result.jpg", args.image)
print("Saved visualized_result.jpg")
