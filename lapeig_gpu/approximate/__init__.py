"""The search that `recall` below 1 allows."""
