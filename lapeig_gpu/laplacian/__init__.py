"""L = D - K as an operator, and its null space."""
