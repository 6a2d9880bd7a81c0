"""ONNX in, ONNX out: one pass per file."""
