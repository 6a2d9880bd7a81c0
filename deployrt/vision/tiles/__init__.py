"""Finding small objects in a large picture, by running a detector on its tiles."""
