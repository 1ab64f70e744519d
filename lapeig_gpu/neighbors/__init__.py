"""Exact neighbour searches over points in k-d order, written once for every device."""
