"""Point clouds in LAS, LAZ and PCD files."""

from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from .dataset import Dataset, from_scan, from_table
from .names import axis_places
from .sources import ReadOptions, check_count, import_extra, open_bytes
from .tables import table_of


def read_las(path: Path, options: ReadOptions) -> Dataset:
    with open_bytes(path) as stream, import_extra("laspy", "las").open(stream) as file:
        stated, scan = file.header.point_count, file.read()
    check_count(len(scan.points), stated)
    # X, Y and Z are the stored integers; x, y and z have the scale and offset applied.
    names = [name for name in scan.point_format.dimension_names if name not in ("X", "Y", "Z")]
    return from_scan(scan.xyz, {name: np.asarray(scan[name]) for name in names}, options)


def read_pcd(path: Path, options: ReadOptions) -> Dataset:
    pcd = import_extra("pypcd4", "pcd")
    with open_bytes(path) as file:
        lines = takewhile(lambda line: not line.startswith(b"DATA ascii"), iter(file.readline, b""))
        header = [line.decode(errors="replace").strip() for _, line in zip(range(100), lines, strict=False)]
        if any(line.startswith("DATA") for line in header):
            file.seek(0)
            cloud = pcd.PointCloud.from_fileobj(file)
            metadata, records = cloud.metadata, cloud.pc_data
        else:
            # Text can have more digits than its declared type, which would round map coordinates.
            metadata = pcd.MetaData.parse_header(header)
            records = np.loadtxt(file, metadata.derive(size=(8,) * len(metadata.size)).build_dtype(), ndmin=1)
    check_count(len(records), metadata.points)
    fields = {name: records[name] for name in records.dtype.names if not name.startswith("#")}  # not padding
    if len(axes := [[*fields][place] for place in axis_places([*fields])]) < 3:
        return from_table(table_of(fields), options)  # descriptors, such as histograms of normals
    attributes = {name: values for name, values in fields.items() if name not in axes}
    return from_scan(structured_to_unstructured(records[axes]), attributes, options)
