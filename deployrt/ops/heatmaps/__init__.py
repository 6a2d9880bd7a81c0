"""From heat maps to the positions of joints."""
