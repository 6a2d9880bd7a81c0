"""Imported first by the modules that users import, so that a missing extra comes with its cure."""

from deployrt.extras import require

for _package in ("fastapi", "prometheus_client", "python_multipart"):
    require(_package, "serve")
