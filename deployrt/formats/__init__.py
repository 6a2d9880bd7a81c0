"""Readers that turn model files into an ONNX network and NMS settings."""
