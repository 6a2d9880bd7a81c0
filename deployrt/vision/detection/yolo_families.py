"""The YOLOs that are exported in Ultralytics' manner, and the detectors with instance masks."""

from deployrt.vision.detection import rfdetr_seg, yolo, yolo_tasks
from deployrt.vision.family import Family, sibling

FAMILIES: tuple[Family, ...] = (
    sibling(yolo, yolo.YOLOv5),
    sibling(yolo, yolo.YOLOv8),
    sibling(yolo_tasks, yolo_tasks.YOLOv5Seg),
    sibling(yolo_tasks, yolo_tasks.YOLOv8Seg),
    sibling(yolo_tasks, yolo_tasks.YOLOv8Pose),
    sibling(yolo_tasks, yolo_tasks.YOLOv8OBB),
    Family("RFDETRSeg", rfdetr_seg.RFDETRSeg, rfdetr_seg.recognise, rfdetr_seg.describe),
)
