"""Cases that run on real MPI ranks. `launch.py` starts them, and `__main__.py` is what each rank runs."""
