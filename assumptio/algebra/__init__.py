"""Simplifying, solving and signing sympy expressions, each within a budget."""
