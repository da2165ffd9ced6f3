"""Plain frames and networkx graphs, shown as tables and plots. matplotlib loads on first use."""
