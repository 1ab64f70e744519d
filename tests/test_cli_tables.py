"""Text tables as people save them, and the choice of coordinates."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from lapeig_gpu.cli.reading import ReadOptions, load_dataset

from .test_cli_commands import in_empty_folder, refusal, ring, run, write_table  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_empty_folder")

POINTS = ring()
ROWS = "".join(f"{a},{b},{c}\n" for a, b, c in POINTS)
HEADED = f"a,b,c\n{ROWS}"
LABELLED = "label,a,b,c\n" + "".join(f"kind {i % 3},{row}\n" for i, row in enumerate(ROWS.split()))
SPACED = ROWS.replace(",", " ")
SHUFFLED = np.random.default_rng(1).permutation(1000)[:60]


def continental(text):
    return text.replace(",", ";").replace(".", ",")


def load(name, **options):
    return load_dataset(Path(name), ReadOptions(**options))


SAME_POINTS = {
    "UPPER.CSV": HEADED,
    "no-header.csv": ROWS,
    "semicolons.csv": continental(LABELLED),
    "semicolons-no-header.csv": continental(ROWS),
    "quoted-decimal-commas.csv": re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', HEADED),
    "mark-and-crlf.csv": "\ufeff" + ROWS.replace("\n", "\r\n"),
    "carriage-returns.csv": HEADED.replace("\n", "\r"),
    "blank-rows.csv": "\n" + HEADED.replace("\n", "\n\n  \n,,\n", 5),
    "title.csv": f"Ring, scanned on day 12\n\n{HEADED}",
    "title-as-wide-as-the-table.csv": f"Ring, site A, second try\n{HEADED}",
    "padded-title.csv": f"Ring,,\n,,\n{ROWS}",
    "details.csv": f"Year,2024,,\nSite,North,,\n{LABELLED}",
    "groups.csv": f",size,size,other\n{LABELLED}",
    "comments.xyz": f"# a small ring\n# seen from above, by night\n# 1.5 2.5 3.5\n{SPACED}",
    "paths.csv": LABELLED.replace("kind", "//server/kind"),
    "spectra.csv": ",400.5,401.5,402.5\n" + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS.split())),
    "labels-and-decimal-commas.txt": LABELLED.replace("kind ", "k").replace(",", " ").replace(".", ","),
    "excel-hint.csv": f"sep=;\n{continental(HEADED)}",
    "spaces-after-commas.csv": HEADED.replace(",", ", "),
    "trailing-separators.csv": "a,b,c\n" + ROWS.replace("\n", ",\n"),
    "line-breaks-in-cells.csv": LABELLED.replace("kind 0", '"kind\n0"').replace(",a,", ',"a\nwide",'),
    "pandas-index.csv": ",0,1,2\n"
    + "".join(f"{i},{r}\n" for i, r in zip(SHUFFLED, ROWS.split(), strict=True)),
    "notes-below-the-names.txt": f"# a b c\n# in metres\n{SPACED}",
    "tabs.tsv": LABELLED.replace(",", "\t"),
    "from-r.txt": '"a" "b" "c"\n' + "".join(f'"{i}" {row}\n' for i, row in enumerate(SPACED.splitlines())),
    "aligned.xyz": "".join(f"  {a:10} {b:10}\t{c} \n" for a, b, c in POINTS),
    "decimal-commas.xyz": SPACED.replace(".", ","),
    "semicolons.XYZ": continental(ROWS),
    "count-and-title.xyz": f"60\nScan 3 of the ring\n{SPACED}",
    "cloudcompare.xyz": "//X Y Z R G B\n" + SPACED.replace("\n", " 255 0 17\n"),
    "colours.xyz": SPACED.replace("\n", " 255 0 17\n"),
}


@pytest.mark.parametrize("name", SAME_POINTS)
def test_ways_of_saving_give_the_same_points(name):
    Path(name).write_bytes(SAME_POINTS[name].encode())
    np.testing.assert_array_equal(load(name).points, POINTS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b,c\n", "no column of numbers"),
        ("a,b,c\n1.5,2.5,3.5\n", "holds 1 point"),
        (f"{HEADED}1.5,2.5\n", "'1.5,2.5' has 2 field"),
        (f"1.5,2.5\n{ROWS}", "'1.5,2.5' has 2 field"),
        (f"1.5\n{ROWS}", "'1.5' has 1 field"),
        (f"{SPACED}1.5 2.5\n", "'1.5 2.5' has 2 field"),
        (f"{HEADED}1.5,oops,2.5\n", "'b' holds 'oops' in data row 61"),
        (f"a,b,c\n#DIV/0!,1.5,2.5\n{ROWS}", "'#DIV/0!' in data row 1"),
        (f"a,b,c\nmm,mm,mm\n{ROWS}", "'mm' in data row 1"),
        (f"oops,1.5,2.5\n{ROWS}", "--header or --no-header"),
        (f"0,1,2\n{ROWS}", "--header or --no-header"),
        (f"#DIV/0!,1.5,2.5\n{ROWS}", "--header or --no-header"),
        (LABELLED.replace("label,a,b,c", "nm,400.5,401.5,402.5"), "--header or --no-header"),
        (f"x,y,z\nm,km,mm\n{ROWS}", "'m' in data row 1"),
        (f"NA,,\n{ROWS}", "1 of 61 rows"),
        (f"NA,NA,NA\n{ROWS}", "1 of 61 rows .* --skip-missing"),
        (f"{HEADED}1.5,,inf\n", "b, c; the first is data row 61"),
        (f"{LABELLED}Total,1.5,2.5,3.5\n", "sum up the others"),
        (HEADED.replace("\n", "%\n"), "not a plain number"),
        ("a,b,c,note\n" + ROWS.replace("\n", ",ok\n").replace("ok", '"ok', 1), "quote"),
        (LABELLED.replace("kind 1", '"kind', 2), "Data row 2 opens a quote"),
        ("a;b\n" + "1,234;5,678\n2,345;6,789\n" * 9, "--decimal point or --decimal comma"),
        ("1.234,5;6.789,5;1,5\n2.234,5;7.789,5;2,5\n" * 9, "--decimal point or --decimal comma"),
    ],
    ids=lambda value: value[-24:],
)
def test_damage_is_named(text, message):
    Path("bad.csv").write_text(text)
    assert re.search(message, refusal("embed bad.csv -o out.csv"))


@pytest.mark.parametrize(
    ("text", "flag", "options"),
    [
        (LABELLED.replace("a,b,c", "400.5,401.5,402.5"), "--header", {"header": True}),
        (LABELLED.replace("a,b,c", "2019,2020,2021"), "--header", {"header": True}),
        (f"Survey of 2024\n{SPACED}", "--skip-lines 1", {"skip_lines": 1}),
        (f"Ring\n\nSurvey of 2024\n{SPACED}".replace("\n", "\r\n"), "--skip-lines 3", {"skip_lines": 3}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_doubtful_first_row_stops_with_an_option_that_works(text, flag, options):
    Path("in.txt").write_bytes(text.encode())
    assert flag in refusal("embed in.txt --json")
    np.testing.assert_array_equal(load("in.txt", **options).points, POINTS)


def test_skipped_lines_may_hold_anything():
    Path("in.csv").write_text('"1;2;3\n' * 500 + HEADED)
    assert '"n_samples": 60' in run("embed in.csv --skip-lines 500 --json").stdout


def test_options_settle_what_is_ambiguous():
    Path("marks.csv").write_text("a;b\n1,234;5,678\n2,345;6,789\n")
    assert load("marks.csv", decimal="comma").points[0].tolist() == [1.234, 5.678]
    assert load("marks.csv", decimal="point", columns=["a,b"]).points[0].tolist() == [1234, 5678]
    Path("first.csv").write_text(f"0,1,2\n{ROWS}")
    assert [len(load("first.csv", header=each).points) for each in (True, False)] == [60, 61]
    assert load("first.csv", header=True, columns=["2,0"]).coordinate_names == ["2", "0"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_asked_for(encoding):
    Path("in.csv").write_text(LABELLED.replace("kind", "Größe"), encoding=encoding)
    assert "--encoding" in refusal("embed in.csv --json")
    assert load("in.csv", encoding=encoding).passed["label"][1].as_py() == "Größe 1"


@pytest.mark.parametrize(
    ("header", "extra"),
    [
        ("No.", np.arange(1, 61)),
        ("cell_id", SHUFFLED),
        ("Cluster", SHUFFLED % 4),
        ("serial", [f"{number:05}" for number in SHUFFLED]),
        ("day", [f"{number % 28 + 1}.10.2024" for number in SHUFFLED]),
    ],
)
def test_ids_labels_and_colours_are_not_coordinates(header, extra):
    write_table("in.csv", f"{header},u,v,w", extra, *POINTS.T)
    dataset = load("in.csv")
    np.testing.assert_array_equal(dataset.points, POINTS)
    assert dataset.passed.column_names == header.split(",")


@pytest.mark.parametrize(
    ("name", "header", "columns"),
    [
        ("in.csv", "u,v,w,Sample Number", [*POINTS.T, SHUFFLED]),
        ("in.csv", "u,v,w,time", [*POINTS.T, SHUFFLED / 700]),
        ("in.csv", "x,y,z,heat", [*POINTS.T, SHUFFLED / 700]),
        ("in.csv", "", [*POINTS.T, SHUFFLED % 3]),
        ("in.csv", "", [*POINTS.T, SHUFFLED / 1000, SHUFFLED / 2000, SHUFFLED / 3000]),
        ("in.xyz", "", [SHUFFLED, *POINTS.T]),
        ("in.xyz", "", [range(60), *POINTS.T]),
        ("in.csv", "tweet,u,v,w", [SHUFFLED + 10**18, *POINTS.T]),
        ("in.csv", "u,v,w,Intensity", [*POINTS.T, SHUFFLED / 700]),
        ("in.csv", "n,u,v,w", [range(60), *POINTS.T]),
        ("in.csv", "u,v,w,R,G,B", [*POINTS.T, SHUFFLED / 1000, SHUFFLED / 2000, SHUFFLED / 3000]),
        ("in.txt", "", [*POINTS.T, SHUFFLED / 7 - 900, SHUFFLED % 256, SHUFFLED % 200, SHUFFLED % 100]),
    ],
)
def test_a_doubtful_column_stops_with_an_option_that_works(name, header, columns):
    write_table(name, header, *columns)
    suggestion = re.search(r"--columns ('.*?'|\S+)", refusal(f"embed {name} --json"))[1]
    np.testing.assert_array_equal(load(name, columns=shlex.split(suggestion)).points, POINTS)


def test_no_suggestion_takes_an_intensity_or_a_label():
    write_table("in.csv", "x,y,z,intensity,label,heat", *POINTS.T, SHUFFLED, SHUFFLED / 7, SHUFFLED / 700)
    assert re.findall(r"--columns (\S+)", refusal("embed in.csv --json")) == ["x:z", "x:z,heat"]
    write_table("in.xyz", "", range(60), *POINTS.T[:2], SHUFFLED)
    assert re.findall(r"--columns (\S+)", refusal("embed in.xyz --json")) == ["2,3", "1:3"]


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("u,b,g,r,i", np.random.default_rng(3).normal(20, 1, (60, 5))),
        ("u,v,w,mass (g)", np.c_[POINTS, SHUFFLED % 5]),
        ("row,col", np.indices((6, 10)).reshape(2, -1).T),
        ("red,green,blue", np.random.default_rng(3).integers(9, size=(60, 3))),
    ],
)
def test_names_alone_drop_no_coordinate(header, values):
    write_table("in.csv", header, *values.T)
    np.testing.assert_array_equal(load("in.csv").points, values)


def test_colours_beside_x_and_y_pass_through():
    write_table("in.csv", "x,y,z,R,G,B,A", *POINTS.T, *[SHUFFLED * 60] * 4)
    assert load("in.csv").passed.column_names == list("RGBA")


@pytest.mark.parametrize(("start", "message"), [("", "300 of 1,200 rows"), ("n.d.", "'n.d.' in data row 1")])
def test_the_first_rows_do_not_decide(start, message):
    points = ring(1200)
    write_table("in.csv", "u,v,w", *points.T[:2], [start] * 300 + [*points[300:, 2]])
    assert message in refusal("embed in.csv --json")


def test_counts_are_coordinates_but_an_id_among_them_is_not():
    counts = np.random.default_rng(2).poisson(5, (3, 60))
    write_table("counts.csv", "u,v,w", *counts)
    np.testing.assert_array_equal(load("counts.csv").points, counts.T)
    write_table("counts.csv", "who,u,v,w", SHUFFLED, *counts)
    assert "'who' could hold ids" in refusal("embed counts.csv --json")


def test_units_that_swamp_the_rest_need_a_decision():
    values = POINTS * [1, 1, 1000.5]
    write_table("in.csv", "u,v,mass,flat", *values.T, [0.1] * 60)
    assert re.search("'mass' varies .* --standardize", refusal("embed in.csv --json"))
    np.testing.assert_array_equal(load("in.csv", standardize=False).points[:, :3], values)
    scaled = load("in.csv", standardize=True).points
    np.testing.assert_allclose(scaled[:, :3], (values - values.mean(axis=0)) / values.std(axis=0))
    assert not scaled[:, 3].any()


def test_columns_by_name_position_and_range():
    write_table("in.csv", '"Length, mm",b,c,d,d', *POINTS.T, SHUFFLED, SHUFFLED)
    for columns in (["Length, mm", "B,c"], ["1:3"], ["1,b:c"]):
        np.testing.assert_array_equal(load("in.csv", columns=columns).points, POINTS)
    assert "2 columns are named 'd'" in refusal("embed in.csv --json --columns d")
    assert "twice" in refusal("embed in.csv --json --columns 1:3,b")
    assert "The columns are Length, mm, b" in refusal("embed in.csv --json --columns e")
    assert "coordinates    b, c" in run("embed in.csv --json --columns 2,3").stderr
