"""What a kept box carries besides: its mask, its keypoints or its rotation."""
