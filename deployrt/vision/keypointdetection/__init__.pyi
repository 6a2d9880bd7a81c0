from deployrt.vision.keypointdetection.pipeline import PPTinyPosePipeline as PPTinyPosePipeline
from deployrt.vision.keypointdetection.tinypose import PPTinyPose as PPTinyPose
