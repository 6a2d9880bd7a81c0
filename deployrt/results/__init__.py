"""What models give, and drawing and comparing it."""
