"""Find people with PicoDet and their joints with PP-TinyPose, print the joints, and draw them.

--model is a PP-TinyPose export, or a folder that holds one and a detector.
"""

from common import build_option, parse_arguments

import deployrt
from deployrt.vision.keypointdetection import PPTinyPose, PPTinyPosePipeline

args = parse_arguments(__doc__)
option = build_option(args)
if args.model_dir:
    model = deployrt.load(args.model_dir, option, task="keypoints")
else:
    detector = deployrt.load("PP_PicoDet_V2_S_Pedestrian_320x320_infer", option, task="detect")
    pose = PPTinyPose(deployrt.download_model("PP_TinyPose_256x192_infer"), option)
    people = PPTinyPosePipeline(detector, pose)
    people.detection_model_score_threshold = 0.5
    model = people

result = model.predict(args.image)
print(result)
print("Saved", result.save("visualized_result.jpg", args.image))
