"""The work around OCR's networks: sizes, regions, crops and the best class of each step."""
