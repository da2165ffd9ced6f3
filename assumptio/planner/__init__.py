"""Questions to any sensitivity model. The planner knows a method only as a Surface."""
