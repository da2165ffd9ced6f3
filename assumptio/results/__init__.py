"""Answers, and the Surface through which every method supplies them."""
