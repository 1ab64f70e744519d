"""Ever coarser Laplacians, and the cycle over them that approximates (L + shift B)⁻¹."""
