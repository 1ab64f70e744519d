"""Legacy VTK files, through VTK's own reader."""

import codecs
import faulthandler
import multiprocessing
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .dataset import Dataset
from .meshes import from_bare_vertices, from_mesh, strip_triangles
from .sources import FormatError, ReadOptions, import_extra, read_bytes

# VTK's codes for cells. Those under 5 are points and lines, and those over 9 are solid or curved.
_TRIANGLE, _STRIP, _PIXEL, _QUAD = 5, 6, 8, 9
_ATTRIBUTES = ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields")
_DAMAGED = "it is cut short, or a section does not hold what its heading states"


class _Mesh(NamedTuple):
    vertices: np.ndarray
    attributes: dict[str, np.ndarray]
    cells: tuple[np.ndarray, ...] | None  # their types, offsets and corners, unless some are solid


def read_vtk(path: Path, options: ReadOptions) -> Dataset:
    import_extra("vtkmodules.vtkIOLegacy", "vtk")
    vertices, attributes, cells = _parse_in_a_process(read_bytes(path))
    if cells is None or (cells[0] > _QUAD).any():
        return from_bare_vertices("curved cells" if cells else "solid cells", vertices, attributes, options)
    return from_mesh(vertices, _polygons(*cells), attributes, options)


def _parse_in_a_process(data: bytes) -> _Mesh:
    """VTK crashes on some wrong counts, such as a size of CELLS that leaves out each cell's own count."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    parser = multiprocessing.Process(target=_send_parsed, args=(data, receiver, sender))
    parser.start()
    sender.close()
    try:
        parsed = receiver.recv()
    except EOFError:
        parsed = FormatError(_DAMAGED)
    finally:
        parser.kill()
        parser.join()
    if isinstance(parsed, Exception):
        raise parsed
    return parsed


def _send_parsed(data: bytes, receiver: Any, sender: Any) -> None:
    faulthandler.disable()
    receiver.close()  # or sending would wait for ever once the command has been stopped
    try:
        sender.send(_parse(data))
    except Exception as error:
        sender.send(error)


def _parse(data: bytes) -> _Mesh:
    from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
    from vtkmodules.vtkIOLegacy import vtkDataSetReader

    data = data.removeprefix(codecs.BOM_UTF8) + b"\n"  # or VTK misses a cut just after a heading
    if re.match(rb"(?i).*\n.*\n\s*ascii", data):
        # Text can have more digits than its declared type, which would round map coordinates.
        data = re.sub(rb"(?i)(\n\s*(?:points|[xyz]_coordinates)\s+\d+\s+)float", rb"\1double", data)
    reader: Any = vtkDataSetReader(read_from_input_string=True)
    reader.SetBinaryInputString(data, len(data))
    for kind in _ATTRIBUTES:
        getattr(reader, f"ReadAll{kind}On")()
    # VTK raises nothing: it reports a fault to this window, and carries on.
    vtkOutputWindow.SetInstance(complaints := vtkStringOutputWindow())
    reader.Update()
    if (mesh := reader.GetOutput()) is None or not mesh.GetNumberOfPoints():
        raise FormatError("it has no points, or does not start as a legacy VTK file does")
    has_types = re.compile(rb"(?i)cell_types\s+%d\s" % mesh.GetNumberOfCells()).search
    lacks_types = re.search(rb"(?i)\ncells\s+\d+\s+[1-9]", data) and not has_types(data)
    if complaints.GetOutput() or lacks_types or mesh.CheckAttributes():
        raise FormatError(_DAMAGED)
    values = mesh.GetPointData()
    arrays = map(values.GetAbstractArray, range(values.GetNumberOfArrays()))
    attributes = {_text(array.GetName()): _to_numpy(array) for array in arrays}
    return _Mesh(_to_numpy(mesh.GetPoints().GetData()).astype(np.float64), attributes, _cells(mesh))


def _text(value: Any) -> Any:
    """VTK gives bytes for what is not UTF-8."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _to_numpy(array: Any) -> np.ndarray:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    if array.IsNumeric() and not array.IsA("vtkBitArray"):
        return np.array(vtk_to_numpy(array))
    values = [_text(array.GetValue(place)) for place in range(array.GetNumberOfValues())]
    return np.reshape(values, (array.GetNumberOfTuples(), -1))


def _cells(mesh: Any) -> tuple[np.ndarray, ...] | None:
    from vtkmodules.vtkFiltersCore import vtkAppendFilter

    if not mesh.GetNumberOfCells():
        return (np.empty(0, int),) * 3
    if mesh.GetMaxSpatialDimension() == 3:
        return None
    list_cells: Any = vtkAppendFilter()
    grid = mesh if mesh.IsA("vtkUnstructuredGrid") else list_cells(mesh)
    arrays = grid.GetCellTypes(), grid.GetCells().GetOffsetsArray(), grid.GetCells().GetConnectivityArray()
    return tuple(map(_to_numpy, arrays))


def _polygons(types: np.ndarray, offsets: np.ndarray, corners: np.ndarray) -> Any:
    """An array or a list of them."""
    if not len(types):
        return []
    third = offsets[:-1][types == _PIXEL] + 2  # a pixel's corners go row by row, and not round it
    corners[third], corners[third + 1] = corners[third + 1], corners[third]
    if types.min() >= _TRIANGLE and _STRIP not in types and np.ptp(np.diff(offsets)) == 0:
        return corners.reshape(len(types), -1)
    listed = corners.tolist()
    polygons: list[list[int]] = []
    for kind, (start, end) in zip(types.tolist(), pairwise(offsets.tolist()), strict=True):
        if kind >= _TRIANGLE:
            polygons += strip_triangles(listed[start:end]) if kind == _STRIP else [listed[start:end]]
    return polygons
