"""Legacy VTK files, through VTK's own reader."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from .dataset import Dataset
from .meshes import from_bare_vertices, from_mesh, strip_triangles
from .sources import FormatError, ReadOptions, import_extra, read_bytes

# VTK's codes for cells. Those under 5 are points and lines, and those over 9 are solid or curved.
_TRIANGLE, _STRIP, _PIXEL, _QUAD = 5, 6, 8, 9
_ATTRIBUTES = ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields")


def read_vtk(path: Path, options: ReadOptions) -> Dataset:
    import_extra("vtkmodules.vtkIOLegacy", "vtk")
    mesh = _parse(read_bytes(path))
    vertices, values = _to_numpy(mesh.GetPoints().GetData()).astype(np.float64), mesh.GetPointData()
    arrays = map(values.GetAbstractArray, range(values.GetNumberOfArrays()))
    attributes = {array.GetName(): _to_numpy(array) for array in arrays}
    if mesh.GetMaxSpatialDimension() == 3:
        return from_bare_vertices("solid cells", vertices, attributes, options)
    if (faces := _polygons(mesh)) is None:
        return from_bare_vertices("curved cells", vertices, attributes, options)
    return from_mesh(vertices, faces, attributes, options)


def _parse(data: bytes) -> Any:
    from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
    from vtkmodules.vtkIOLegacy import vtkDataSetReader

    if re.match(rb"(?i).*\n.*\n\s*ascii", data):
        # Text can have more digits than its declared type, which would round map coordinates.
        data = re.sub(rb"(?i)(\n\s*(?:points|[xyz]_coordinates)\s+\d+\s+)float", rb"\1double", data)
    reader = vtkDataSetReader(read_from_input_string=True)
    reader.SetBinaryInputString(data, len(data))
    for kind in _ATTRIBUTES:
        getattr(reader, f"ReadAll{kind}On")()
    # VTK raises nothing: it reports a fault to this window, and carries on.
    vtkOutputWindow.SetInstance(complaints := vtkStringOutputWindow())
    reader.Update()
    if complaint := re.search(r", line \d+\n(?:\w+ \(\w+\): )?(.+)", complaints.GetOutput()):
        raise FormatError(f"it is cut short or damaged ({complaint[1][:200].strip(' .!').lower()})")
    if (mesh := reader.GetOutput()) is None or not mesh.GetNumberOfPoints():
        raise FormatError("it has no vertices")
    return mesh


def _to_numpy(array: Any) -> np.ndarray:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    if array.IsNumeric() and not array.IsA("vtkBitArray"):
        return np.array(vtk_to_numpy(array))
    return np.array([*map(array.GetValue, range(array.GetNumberOfValues()))]).reshape(
        array.GetNumberOfTuples(), -1
    )


def _polygons(mesh: Any) -> Any:
    """An array or a list of them, or None if some cells are curved."""
    from vtkmodules.vtkFiltersCore import vtkAppendFilter

    if not mesh.GetNumberOfCells():
        return []
    grid = vtkAppendFilter()(mesh)  # lists the cells of every kind of data set alike
    cells = grid.GetCells()
    types, offsets, corners = map(
        _to_numpy, (grid.GetCellTypes(), cells.GetOffsetsArray(), cells.GetConnectivityArray())
    )
    if types.max() > _QUAD:
        return None
    third = offsets[:-1][types == _PIXEL] + 2  # a pixel's corners go row by row, and not round it
    corners[third], corners[third + 1] = corners[third + 1], corners[third]
    if types.min() >= _TRIANGLE and _STRIP not in types and np.ptp(np.diff(offsets)) == 0:
        return corners.reshape(len(types), -1)
    listed, polygons = corners.tolist(), []
    for kind, (start, end) in zip(types.tolist(), pairwise(offsets.tolist()), strict=True):
        if kind >= _TRIANGLE:
            polygons += strip_triangles(listed[start:end]) if kind == _STRIP else [listed[start:end]]
    return polygons
