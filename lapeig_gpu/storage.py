"""The stored form of results, and the migrations from earlier forms.

From format 2 on, it is a dictionary of NumPy arrays, numbers and strings, which names no class of this
package. Format 3 added `least_weights`, without which a soft graph keeps the weights of format 2.
"""

from typing import Any

import numpy as np

from .backends import NumpyBackend
from .backends.records import Csr
from .backends.sparse_rows import SparseRows
from .graph.definition import CosineDefinition, Definition, MatrixDefinition, MeshDefinition, PointsDefinition

FORMAT = 3
# The first of these fields that a stored graph has tells its kind.
_KINDS: dict[str, Any] = {
    "triangles": MeshDefinition,
    "points": PointsDefinition,
    "directions": CosineDefinition,
}


def with_format(state: dict[str, Any]) -> dict[str, Any]:
    return state | {"format": FORMAT}


def without_format(state: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """A `Spectrum` of format 1 has no number."""
    state = dict(state)
    if (number := state.pop("format", 1)) > FORMAT:
        raise ValueError("This result was stored by a later version of lapeig_gpu. Upgrade to open it.")
    return number, state


def eigenmap_state(public: dict[str, Any], normalized: bool, definition: Definition) -> dict[str, Any]:
    graph = {
        name: value.matrix._asdict() if isinstance(value, SparseRows) else value
        for name, value in vars(definition).items()
    }
    return with_format(public | {"normalized": normalized, "graph": graph})


def read_eigenmap(state: dict[str, Any]) -> tuple[dict[str, Any], bool, Definition]:
    """The arguments of `eigenmap_state`."""
    number, state = without_format(state)
    if number == 1:
        state |= _from_format_1(dict(vars(state.pop("_fitted"))))
    normalized, graph = state.pop("normalized"), state.pop("graph")
    graph = {
        name: SparseRows(NumpyBackend(), Csr(**value)) if isinstance(value, dict) else value
        for name, value in graph.items()
    }
    kind = next((kind for field, kind in _KINDS.items() if field in graph), MatrixDefinition)
    return state, normalized, kind(**graph)


def read_spectrum(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept no masses. Its graph had evened out the density, so its points get equal shares."""
    state = without_format(state)[1]
    if "masses" not in state:
        masses = np.ones(len(state["eigenvectors"]))
        masses[state["outliers"]] = 0
        state |= {"method": "graph", "masses": masses * (state["volume"] / masses.sum())}
    return state


def _from_format_1(graph: dict[str, Any]) -> dict[str, Any]:
    """It kept every row as a point of its own, in k-d order, and each point's row in `order`."""
    normalized, graph["density_scale"] = graph.pop("normalized"), graph.pop("scale")
    if "points" in graph:
        order, radii = graph.pop("order"), graph.pop("radii")
        _, firsts, location = np.unique(graph["points"] + 0.0, axis=0, return_index=True, return_inverse=True)
        kept = np.sort(firsts)  # still in k-d order
        nodes = np.empty(len(order), np.int32)
        nodes[order] = np.searchsorted(kept, firsts)[location.ravel()]
        del graph["distinct"]
        graph |= {"points": graph["points"][kept], "nodes": nodes, "squared_radii": radii[kept]}
        graph["squared_radius"] = graph.pop("radius")
        if graph["density_scale"] is not None:
            graph["density_scale"] = graph["density_scale"][kept]
    return {"normalized": normalized, "graph": graph}
