"""Scoring a model, under the names that FastDeploy and the first release gave it."""

from deployrt.compat.outer.cityscapes import eval_segmentation as eval_segmentation
from deployrt.compat.outer.evaluation import eval_classify as eval_classify
from deployrt.compat.outer.evaluation import eval_detection as eval_detection
from deployrt.compat.outer.evaluation import evaluate as evaluate
from deployrt.compat.outer.evaluation import find_images as find_images
from deployrt.jobs.evaluate import Evaluation as Evaluation
from deployrt.vision.detection.scoring import match_classes as match_classes
from deployrt.vision.detection.scoring import score as score
from deployrt.vision.detection.tally import ClassScore as ClassScore

__all__ = ["eval_classify", "eval_detection", "eval_segmentation", "evaluate"]
