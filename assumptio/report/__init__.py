"""Several models, one document."""
