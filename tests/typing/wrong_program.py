"""Mistakes that mypy must find. It reports each ``ignore`` that has no error to hide."""

import deployrt
from deployrt import lod  # type: ignore[attr-defined]  # noqa: F401

deployrt.PPYOLOEE("model")  # type: ignore[attr-defined]
deployrt.vision.detection.YOLOv88("model")  # type: ignore[attr-defined]
deployrt.serving.make_app()  # type: ignore[attr-defined]
deployrt.load(3)  # type: ignore

option = deployrt.RuntimeOption()
option.use_trt_backnd()  # type: ignore[attr-defined]
option.device_id = "0"  # type: ignore[assignment]
option.stict = True  # type: ignore[attr-defined]
option.trt_option.enable_fp61 = True  # type: ignore[attr-defined]

model = deployrt.PPYOLOE("model", option)
model.predcit("street.jpg")  # type: ignore[attr-defined]
model.predict("street.jpg", conf=0.5)  # type: ignore[call-arg]
print(model.predict("street.jpg").boxs)  # type: ignore[attr-defined]
print(deployrt.YOLOv8Cls("model").predict("street.jpg").boxes)  # type: ignore[attr-defined]
