"""Classify a photo, print the likeliest classes, and list them on it."""

from common import build_option, parse_arguments

import deployrt

args = parse_arguments(__doc__, topk={"type": int, "default": 1, "help": "how many classes"})
model = deployrt.load(args.model_dir or "PPLCNet_x1_0_infer", build_option(args), task="classify")

result = model.predict(args.image, topk=args.topk)
print(result)
print("Saved", result.save("visualized_result.jpg", args.image))
