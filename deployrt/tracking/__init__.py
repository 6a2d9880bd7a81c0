"""Following objects from frame to frame, and counting them."""
