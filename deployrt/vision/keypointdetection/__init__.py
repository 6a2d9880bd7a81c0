"""Models of keypoints."""
