"""The causal graph, its text forms and its algorithms."""

from assumptio.graph.graph import Graph

__all__ = ["Graph"]
