"""Models of label maps."""
