"""From points to a weighted graph, as tiles or CSR, written once for every device."""
