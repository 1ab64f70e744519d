"""CUDA without a card: the kernels' own source compiled by g++, behind a strict stand-in for CuPy."""
