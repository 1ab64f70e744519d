"""A mesh as a cloud of points that are drawn from its faces."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..backends import NumpyBackend
from ..result import Spectrum
from .errors import CommandError, say
from .reading import Dataset
from .reading.tables import to_arrow

_LEAST_AREA_SEEN = 0.92  # creases and sampling alone lose a few per cent
_LOST_AREA_MARGIN = 1.5
_BYTES_A_SAMPLE = 400  # to draw it; the graph's size is checked later


def sample_surface(dataset: Dataset, count: int, seed: int) -> tuple[Dataset, float]:
    """Points spread evenly by area, and that area. Vertices alone leave flat faces bare."""
    import trimesh

    faces, names = dataset.mesh_faces(), dataset.coordinate_names
    if len(names) != 3:
        raise CommandError("A mesh is sampled in 3 coordinates. Check --columns.")
    if count > (most := NumpyBackend().free_bytes() // _BYTES_A_SAMPLE):
        raise CommandError(f"--samples {count:,} does not fit in memory. Ask for at most {most:,}.")
    mesh = trimesh.Trimesh(dataset.points, faces, process=False)
    with np.errstate(invalid="ignore"):  # a missing coordinate is reported later
        has_area = 0 < mesh.area < np.inf
    if not has_area:
        raise CommandError("The mesh's faces have no area. Export its vertices alone, as a point cloud.")
    points = trimesh.sample.sample_surface(mesh, count, seed=seed)[0]
    columns = pa.table([to_arrow(axis) for axis in points.T], names=names)
    return Dataset(points, names, columns, points), float(mesh.area)


def allow_for_lost_area(result: Spectrum, area: float) -> Spectrum:
    """By Weyl's law, eigenvalues rise as the area falls."""
    if result.intrinsic_dim != 2 or result.volume >= _LEAST_AREA_SEEN * area:
        return result
    lost = 1 - result.volume / area
    say(
        f"Warning: The samples account for only {1 - lost:.0%} of the mesh's area, so their neighbours reach "
        "across thin walls or gaps. The errors are widened for that. Raise --samples, or use --method mesh."
    )
    return replace(result, errors=result.errors + _LOST_AREA_MARGIN * lost * result.eigenvalues)
