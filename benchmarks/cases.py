"""The matrix. Each case changes one thing in the headline case, or takes other data."""

from dataclasses import dataclass, field, replace
from typing import Any

PAPER = {"radius": "paper"}
NEAREST = {"radius": 0, "min_neighbors": 10}


@dataclass(frozen=True)
class Case:
    name: str
    n: int
    cloud: str = "sphere"
    options: dict[str, Any] = field(default_factory=lambda: PAPER)
    k: int = 10
    dtype: str = "float32"
    interface: str = "function"  # or estimator, precomputed, transform, smooth, command
    from_host: bool = False  # on a GPU, whether the points start on the host
    new_points: int | None = None  # to transform; by default as many as were fitted
    patience: int = 1  # multiplies the peers' cap

    @property
    def label(self) -> str:
        return f"{self.name}, n = {self.n:.0e}".replace("e+0", "e")


def headline(on_gpu: bool) -> Case:
    return Case("sphere", 10**6 if on_gpu else 10**5)


def matrix(on_gpu: bool, quick: bool) -> list[Case]:
    """Most important first. Quick mode runs every kind of case, on few points."""
    base = replace(headline(on_gpu), n=10**4) if quick else headline(on_gpu)
    n = base.n

    def vary(name: str, **changes: Any) -> Case:
        return replace(base, name=name, **changes)

    sizes = [10**3] if quick else [10**power for power in range(3, 9 if on_gpu else 7) if 10**power != n]
    cases = [
        base,
        vary(
            "defaults, float64 from the host",
            options={},
            dtype="float64",
            from_host=True,
            interface="estimator",
        ),
        vary("Gaussian kernel", options=PAPER | {"kernel": "gaussian"}),
        vary("cells, d = 50", cloud="cells", options={}),
        *(replace(base, n=size) for size in sizes),
        vary("degree 50", options={"radius": 2 * (50 / n) ** 0.5}),
        vary("unnormalized", options=PAPER | {"laplacian": "unnormalized"}),
        vary("uneven, alpha = 1", cloud="uneven", options=PAPER | {"alpha": 1}),
        vary("clustered", cloud="clustered", options={}),
        vary("circle, m = 1", cloud="circle"),
        vary("3-sphere, m = 3", cloud="3-sphere"),
        vary("2 components", k=2),
        vary("100 components", k=100),
        vary("300 components", n=n if on_gpu else 3 * n // 10, k=300, patience=4),
        vary("10-NN roll", cloud="roll", options=NEAREST, dtype="float64"),
        vary("precomputed 10-NN roll", n=2 * n, cloud="roll", options=NEAREST, interface="precomputed"),
        vary("embeddings, d = 768", n=n // (10 if on_gpu else 5), cloud="embeddings", options={}),
        vary("dense, d = 3000", n=2000, cloud="wide embeddings", options={}),
        vary("transform", interface="transform"),
        vary("transform of 100 points", options={}, interface="transform", new_points=100),
        vary("smoothing", interface="smooth"),
        vary("command", interface="command", from_host=True),
    ]
    if on_gpu and not quick:
        cases.append(vary("unit vectors, d = 50", cloud="49-sphere", options={"radius": 0.97}))
        cases.append(vary("patches, recall 0.95", n=10**7, cloud="patches", options={"recall": 0.95}))
    if not quick:
        small = {"n": n // 10, "options": {}}
        cases += [vary("defaults", **small), vary("cells, d = 50", cloud="cells", **small)]
    return cases
