"""Kernels: settings, a plain reference, C++ and CUDA side by side."""
