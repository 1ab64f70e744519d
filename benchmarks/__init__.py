"""Times lapeig_gpu beside its peers. Run `python -m benchmarks --help`."""
