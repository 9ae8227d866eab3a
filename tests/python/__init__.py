"""Tests of the installed Python package."""
