"""The lowest eigenpairs of L u = λ B u for a diagonal mass B."""
