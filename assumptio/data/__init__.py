"""Frames, files and summaries, turned into checked arrays."""
