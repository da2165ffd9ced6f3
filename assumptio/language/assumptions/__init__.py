"""Assumptions, one module for each kind."""
