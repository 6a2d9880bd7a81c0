"""The CUDA driver, reached through one small protocol."""
