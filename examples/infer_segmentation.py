"""Label every pixel of a photo, print each class's share, and draw the map."""

from common import build_option, parse_arguments

import deployrt

args = parse_arguments(__doc__)
model_dir = args.model_dir or deployrt.download_model("PP_HumanSegV2_Lite_192x192_infer")
model = deployrt.load(model_dir, build_option(args), task="semantic")

result = model.predict(args.image)
print(*result.summary().lines, sep="\n")
print("Saved", result.save("vis_img.png", args.image))
