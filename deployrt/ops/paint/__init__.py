"""Outlines and tags on a picture."""
