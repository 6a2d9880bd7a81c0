"""The families for keypoints."""

from deployrt.vision.family import Family
from deployrt.vision.keypointdetection import pipeline, tinypose

FAMILIES: tuple[Family, ...] = (
    Family("PPTinyPose", tinypose.PPTinyPose, tinypose.recognise, tinypose.describe),
    Family(
        "PPTinyPosePipeline", pipeline.PPTinyPosePipeline, pipeline.recognise, pipeline.describe
    ),
)
