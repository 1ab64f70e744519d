"""Runs one measurement on samples of several sizes and seeds."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from ..backends.records import Array
from ..errors import Message, Option
from ..progress import Listener, Reporter
from .shape import Shape

_LEAST_SIZE = 100


def run_trials(
    shape: Shape,
    sizes: Sequence[int],
    seeds: int,
    device: str,
    verbose: bool | Listener,
    measure: Callable[[Array], Any],
) -> np.ndarray:
    """result[size][seed] is `measure` of that sample. Seeds count from 0."""
    if not len(sizes) or min(sizes) < _LEAST_SIZE:
        raise ValueError(
            Message(
                Option("sizes"), f" must be numbers of points, each {_LEAST_SIZE} or more, not {list(sizes)}."
            )
        )
    if seeds < 1:
        raise ValueError(f"seeds must be a positive integer, not {seeds!r}.")
    reporter, results = Reporter(verbose), []
    with reporter.stage("study"):
        done = 0
        for n, seed in product(sizes, range(seeds)):
            reporter.update(done / (seeds * sum(sizes)), f"n = {n:,}, seed {seed}")
            results.append(measure(shape.sample(n, seed, device)))
            done += n
    stacked = np.array(results)
    return stacked.reshape(len(sizes), seeds, *stacked.shape[1:])
