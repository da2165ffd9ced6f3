"""Relaxations, one module for each family."""
