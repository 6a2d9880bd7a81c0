"""From a network's scores or labels to a label map of the image's size."""
