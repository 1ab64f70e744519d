"""CUDA through CuPy. Only `device` imports it, so the rest also runs on the tests' CPU emulation."""
