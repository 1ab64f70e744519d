"""The commands, end to end."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from typer.testing import CliRunner

from lapeig_gpu import LaplacianEigenmaps, laplacian_eigenmaps
from lapeig_gpu.backends.numpy import backend as plain
from lapeig_gpu.cli import main
from lapeig_gpu.cli.app import app
from lapeig_gpu.cli.console import progress_bars
from lapeig_gpu.progress import Progress

from .test_recall import always, gaussian, miniature  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ring(n=60):
    generator = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    points = np.column_stack([3 * np.cos(angles), 2 * np.sin(angles), np.sin(2 * angles)])
    return generator.permutation(points + generator.normal(0, 0.02, points.shape)).round(4)


def write_table(name, header, *columns, separator=","):
    rows = (separator.join(map(str, row)) for row in zip(*columns, strict=True))
    Path(name).write_text("\n".join([*filter(None, [header]), *rows]) + "\n", encoding="utf-8")


def invoke(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)


def run(command):
    result = invoke(command)
    assert result.exit_code == 0, result.stderr
    return result


def refusal(command):
    """The one line that a failing command prints. It must leave the folder as it was."""

    def files():
        return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}

    before, result = files(), invoke(command)
    assert (result.exit_code, result.stdout, files()) == (1, "", before)
    assert result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1
    return result.stderr


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--radius 1 --kernel gaussian --alpha 0.5", {"radius": 1, "kernel": "gaussian", "alpha": 0.5}),
        ("--radius 0 --min-neighbors 4", {"radius": 0, "min_neighbors": 4}),
        ("--radius 2 --max-neighbors 6", {"radius": 2, "max_neighbors": 6}),
        ("--kernel indicator", {"kernel": "indicator"}),
        ("--max-neighbors none --metric cosine", {"max_neighbors": None, "metric": "cosine"}),
        (
            "--radius 1.5 --laplacian unnormalized --intrinsic-dim 2 --search faiss",
            {"radius": 1.5, "laplacian": "unnormalized", "intrinsic_dim": 2, "search": "faiss"},
        ),
    ],
)
def test_json_holds_the_estimators_attributes(flags, options):
    np.save("ring.npy", ring())
    printed = json.loads(run(f"embed ring.npy -k 3 --json --device cpu {flags}").stdout)
    model = LaplacianEigenmaps(3, device="cpu", **options).fit(ring())
    for name in vars(model):
        if name.endswith("_") and name not in ("result_", "seconds_"):
            np.testing.assert_array_equal(printed[name[:-1]], getattr(model, name), name)


@pytest.mark.usefixtures("miniature")
def test_the_measured_recall_is_reported():
    np.save("wide.npy", gaussian(2000, 30))
    ran = run("embed wide.npy --recall 0.8 --device cpu --json")
    recall = json.loads(ran.stdout)["recall"]
    assert 0.8 <= recall < 1 and re.search(rf"recall +{recall:.4f}", ran.stderr)
    assert "recall" not in run("embed wide.npy --device cpu --json").stderr


def test_summary_goes_to_stderr_and_rows_to_the_file():
    write_table("ring.csv", "name,a,b,c", [f"p{i}" for i in range(60)], *ring().T)
    result = run("embed ring.csv -o out.npy --json")
    assert "embedding" not in json.loads(result.stdout)
    facts = dict(re.split(r"  +", line, maxsplit=1) for line in result.stderr.splitlines())
    assert (facts["coordinates"], facts["other columns"], facts["dimension"]) == ("a, b, c", "name", "1")
    assert {"radius", "degrees", "components", "residuals", "search", "device", "time"} < facts.keys()
    np.testing.assert_array_equal(np.load("out.npy"), laplacian_eigenmaps(ring()).embedding)


def test_a_warning_is_one_line_in_the_commands_terms():
    np.save("two.npy", np.vstack([ring(), ring() + 100]))
    assert re.match(r"Warning: The graph has 2 .* --drop-null-space ", run("embed two.npy --json").stderr)
    assert json.loads(run("embed two.npy --json --drop-null-space").stdout)["eigenvalues"][0] > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "-o OUT, --json or --plot"),
        ("--json --radius wide", "--radius must be 'auto', 'paper' or"),
        ("--json --radius 1e-9", "--radius 1e-09 joins no two points.* --radius auto"),
        ("--json -k 60", "-k 60 is too many"),
        ("--json --device cuda:99", "--device cpu|no cuda:99"),
        ("--json --radius tol=X", "not 'tol=x'"),
        ("--json --intrinsic-dim 4", "--intrinsic-dim 4 must be at most 3, .* columns of the input"),
        ("--json --alpha 1 --laplacian unnormalized", "--alpha corr.* --laplacian normalized or --alpha 0"),
        ("--json --columns 4", "'4' is not a column"),
        ("--json --decimal comma", "applies only to CSV"),
    ],
)
def test_bad_options(arguments, message):
    np.save("ring.npy", ring())
    assert re.search(message, refusal(f"embed ring.npy {arguments}"))


def test_no_convergence_writes_nothing():
    np.save("square.npy", np.random.default_rng(0).random((1500, 2)))
    message = refusal("embed square.npy -o out.csv --max-iter 1 --tol 1e-12")
    assert message.endswith("short of --tol 1e-12. Raise --max-iter or --tol.\n")


def test_a_command_suggests_only_its_own_flags(monkeypatch):
    monkeypatch.setattr(plain, "available_bytes", lambda: 10**6)
    np.save("ring.npy", ring())
    refuse = lambda *_, **__: plain.NumpyBackend().require(10**9, "The graph")  # noqa: E731
    monkeypatch.setattr("lapeig_gpu.cli.reading.load_dataset", refuse)
    assert "smaller radius or --max-neighbors, fewer" in refusal("embed ring.npy --json")
    assert "smaller radius, fewer" in refusal("spectrum ring.npy")


def test_spectrum_samples_a_mesh_by_area():
    # The 8 corners say nothing of the shape, and two faces are far smaller than the rest.
    trimesh.creation.box((20, 1, 1)).export("bar.obj")
    printed = json.loads(run("spectrum bar.obj -k 2 --samples 3000 --json").stdout)
    assert (printed["n_samples"], printed["intrinsic_dim"]) == (3000, 2)
    np.testing.assert_allclose(printed["eigenvalues"], (np.pi * np.array([1, 2]) / 20.5) ** 2, rtol=0.15)
    assert "fit in memory" in refusal(f"spectrum bar.obj --samples {10**13}")


@pytest.mark.parametrize(("thickness", "is_warned"), [(0.02, True), (1, False)])
def test_a_wall_thinner_than_the_radius_is_reported(thickness, is_warned):
    trimesh.creation.icosphere(2).apply_scale((1, 1, thickness)).export("lens.stl")
    ran = run("spectrum lens.stl -k 6 --samples 2000 --json")
    assert ("thin walls" in ran.stderr) == is_warned
    # A doubled disc has both the Neumann and the Dirichlet spectrum, and the graph sees only the first.
    exact = [3.39, 3.39, 5.78, 9.33, 9.33, 14.68] if is_warned else [2.04] * 3 + [6.12] * 3
    printed = json.loads(ran.stdout)
    assert (abs(np.subtract(printed["eigenvalues"], exact)) < printed["errors"]).all()


def test_spectrum_of_points_is_a_table():
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    write_table("circle.xyz", "", np.cos(angles), np.sin(angles), separator=" ")
    heading, *rows = run("spectrum circle.xyz -k 4").stdout.splitlines()
    assert heading.split() == ["index", "eigenvalue", "error"]
    np.testing.assert_allclose(np.loadtxt(rows)[:, 1], [1, 1, 4, 4], rtol=0.1)
    assert "has none" in refusal("spectrum circle.xyz --samples 100")
    Path("gaps.xyz").write_text("nan nan\n9 9\n" + Path("circle.xyz").read_text())
    printed = json.loads(run("spectrum gaps.xyz -k 1 --skip-missing --json").stdout)
    assert (printed["skipped_rows"], printed["outliers"]) == ([0], [1])


@pytest.mark.parametrize("k", [1, 3])
def test_plots_show_the_users_text_as_it_is(k):
    labels = np.repeat([r"$\oops$", "_hidden", "[/bold]"], 20)
    write_table("$a^$.csv", "label,x,y,z", labels, *ring().T)
    run(f"embed '$a^$.csv' -k {k} --plot plot.svg")
    drawn = re.findall("<!-- (.*) -->", Path("plot.svg").read_text())
    assert {*labels, "$a^$.csv", "Spectrum of the graph", f"Eigenvector {k} on the input"} <= set(drawn)


def test_demo_is_near_the_exact_spectrum():
    _, *rows = run("demo").stdout.splitlines()
    computed, exact = np.loadtxt(rows, usecols=(1, 2)).T
    np.testing.assert_allclose(exact[:4], [1, 1, np.pi**2 / 4, np.pi**2 / 4], atol=1e-4)
    np.testing.assert_allclose(computed, exact, rtol=0.025)
    assert Path("lapeig-demo.png").read_bytes().startswith(b"\x89PNG")


def test_info_says_why_faiss_is_unavailable(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    printed = json.loads(run("info --json").stdout)
    assert re.match("unavailable: .*faiss-cpu", printed["faiss"])
    assert printed["versions"]["numpy"] == np.__version__
    assert "cuda:0" in printed["devices"] or printed["devices"]["cuda"].startswith("unavailable: ")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "typer", None)
    with pytest.raises(SystemExit, match=r"needs typer.*\[cli\]"):
        main()


def test_compiling_is_announced_once(capsys):
    import numba

    with progress_bars() as listener:
        listener(Progress("order", 0, ""))
        assert not capsys.readouterr().err
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [("--help", "numpy rich"), ("embed ring.csv -o out.csv", "sklearn numba pandas matplotlib trimesh")],
)
def test_slow_libraries_load_only_when_needed(arguments, unwanted):
    write_table("ring.csv", "label,a,b,c", ["u", "v"] * 30, *ring().T)
    timings = python("-X", "importtime", "-m", "lapeig_gpu", *arguments.split()).stderr
    loaded = {line.rpartition("|")[2].strip() for line in timings.splitlines()}
    assert "typer" in loaded and not loaded & set(unwanted.split())
