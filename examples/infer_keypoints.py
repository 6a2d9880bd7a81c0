"""Find people with PicoDet and their joints with PP-TinyPose, print the joints, and draw them.

--model is a PP-TinyPose export, or a folder that holds one and a detector.
"""

from common import build_option, parse_arguments

import deployrt
from deployrt.vision.keypointdetection import PPTinyPose, PPTinyPosePipeline

args = parse_arguments(
    __doc__,
    tinypose_model_dir={"dest": "model_dir", "help": "the same as --model"},
    det_model_dir={"help": "a detector of people, to run first"},
)
option = build_option(args)
if args.model_dir and not args.det_model_dir:
    model = deployrt.load(args.model_dir, option, task="keypoints")
else:
    detector_dir = args.det_model_dir or "PP_PicoDet_V2_S_Pedestrian_320x320_infer"
    pose_dir = args.model_dir or deployrt.download_model("PP_TinyPose_256x192_infer")
    detector = deployrt.load(detector_dir, option, task="detect")
    people = PPTinyPosePipeline(detector, PPTinyPose(pose_dir, option))
    people.detection_model_score_threshold = 0.5
    model = people

result = model.predict(args.image)
print(result)
print("Saved", result.save("visualized_result.jpg", args.image))
