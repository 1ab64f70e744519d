"""`lapeig convergence`"""

import json
import re

import pytest
from typer.testing import CliRunner

from lapeig_gpu.cli.app import app
from lapeig_gpu.manifolds import SHAPES, study_convergence


def run(line, *more):
    return CliRunner().invoke(app, ["convergence", *line.split(), "--device", "cpu", *map(str, more)])


def test_help_names_every_shape():
    text = re.sub(r"-\n\s*", "-", run("--help").stdout)
    assert set(SHAPES) <= set(re.findall(r"[\w-]+", text))


def test_table_and_json_give_the_functions_result():
    line = "sphere --sizes 3e2,600 --seeds 2 -k 3"
    rates = study_convergence("sphere", (300, 600), seeds=2, k=3, device="cpu").rates
    printed, rows = json.loads(run(line, "--json").stdout)["sphere"], run(line).stdout.splitlines()[2:]
    assert printed["sizes"] == [300, 600]
    for rate, fields, row in zip(rates, printed["rates"], rows, strict=True):
        assert fields["errors"] == rate.errors.tolist()
        assert row.split()[1:3] + row.split()[-2:-1] == [rate.quantity, rate.laplacian, f"{rate.slope:.2f}"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("circle --sizes 300,600 --seeds 1 -k 2", "n=600"),
        ("all --study coverage --sizes 400 --seeds 1 -k 2 --noise 0.01", " all "),
        ("square --study pointwise -k 1", "2.0944"),
    ],
)
def test_each_study_prints_and_plots(line, expected, tmp_path):
    result = run(line, "--plot", tmp_path / "plot.svg")
    assert result.exit_code == 0
    assert expected in result.stdout
    assert "<svg" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cube", "no shape 'cube'"),
        ("sphere --sizes many", "--sizes must be numbers"),
        ("sphere --sizes 1000", "two different sizes"),
        ("sphere --study pointwise", "needs the shape square"),
        ("sphere --noise 1", "belong to --study coverage"),
        ("sphere --plot plot.txt", "must end in"),
    ],
)
def test_bad_options_get_one_message(line, message):
    result = run(line)
    assert result.exit_code == 1
    assert message in result.output
