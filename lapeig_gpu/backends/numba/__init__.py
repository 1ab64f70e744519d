"""The CPU with Numba twins of the hot kernels, for large inputs."""
