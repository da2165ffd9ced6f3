"""Baseline estimates, and the surfaces built directly on them, for every engine to share."""
