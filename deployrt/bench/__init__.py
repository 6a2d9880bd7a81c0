"""Measuring a detector: whole frames, each stage, and memory."""
