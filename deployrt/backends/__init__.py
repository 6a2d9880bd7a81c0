"""One module per inference library. They never import each other."""
