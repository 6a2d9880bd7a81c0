"""Find objects in a photo, print them, and draw them.

    python3 infer.py --image photo.jpg --device gpu --use_trt True

Or, in a program: ``from infer import Detector``, and ``Detector().predict(image)``.
"""

import sys

if __package__:
    from .bundle_runner import BundleError, DetectionResult, Detector, main, vis_detection
else:
    from bundle_runner import (  # type: ignore[no-redef]
        BundleError,
        DetectionResult,
        Detector,
        main,
        vis_detection,
    )

__all__ = ["BundleError", "DetectionResult", "Detector", "vis_detection"]

if __name__ == "__main__":
    sys.exit(main())
