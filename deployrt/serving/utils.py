"""An older path of these names, which programs or pickles use."""

from deployrt.compat.inner.base64_images import base64_to_cv2, cv2_to_base64

__all__ = ["base64_to_cv2", "cv2_to_base64"]
