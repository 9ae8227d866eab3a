"""Warnings that point at the user's line, however deep in the package they arise."""

from __future__ import annotations

import sys
import warnings

from bucketry._native import BucketryWarning


def warn(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "bucketry":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BucketryWarning, stacklevel=level)
