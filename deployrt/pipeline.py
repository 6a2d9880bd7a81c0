"""FastDeploy's place for models that run after a detector."""

from deployrt.vision.keypointdetection.pipeline import PPTinyPosePipeline as PPTinyPose

__all__ = ["PPTinyPose"]
