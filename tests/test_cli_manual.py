"""The examples of docs/command.md."""

import re
from pathlib import Path

import anndata
import numpy as np
import pytest
import trimesh

from .test_cli_commands import in_empty_folder, ring, run, write_table  # noqa: F401

MANUAL = (Path(__file__).parents[1] / "docs" / "command.md").read_text(encoding="utf-8")
EXAMPLES = "".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)).splitlines()


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize("example", EXAMPLES)
def test_example(example):
    bill, wing, mass = (ring() * [1, 10, 300] + [40, 200, 4000]).T
    write_table("birds.csv", "band,bill (mm),wing (mm),mass (g)", range(60), bill, wing, ["NA", *mass[1:]])
    np.savetxt("scan.xyz", ring(300))
    anndata.AnnData(ring()).write_h5ad("cells.h5ad")
    trimesh.creation.icosphere(2).export("part.obj")
    result = run(example.removeprefix("lapeig "))
    written = re.findall(r"(?:-o|--plot) (\S+)", example)
    assert all(Path(name).stat().st_size for name in written) and (written or result.stdout)
