"""`python -m lapeig_gpu` is the `lapeig` command."""

from .cli import main

main()
