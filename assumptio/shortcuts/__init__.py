"""Short ways in, each of which builds an ordinary Study."""
