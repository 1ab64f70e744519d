"""From neighbours or a given matrix to the weights K."""
