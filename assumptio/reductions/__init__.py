"""The steps from the rows to the effect, and the walk over the assumption graph that chains them."""
