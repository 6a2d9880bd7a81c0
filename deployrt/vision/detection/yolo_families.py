"""The YOLOs that are exported in Ultralytics' manner."""

from deployrt.vision.detection import yolo
from deployrt.vision.family import sibling

FAMILIES = (sibling(yolo, yolo.YOLOv5), sibling(yolo, yolo.YOLOv8))
