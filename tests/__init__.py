"""A regular package, so that none installed under this name hides it."""
