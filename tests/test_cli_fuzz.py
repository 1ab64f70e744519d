"""Seeded damage ends in a result or a clear message, and seeded ways of saving give the same numbers."""

import csv
import io
import random
import re
from pathlib import Path

import numpy as np
import pytest

from lapeig_gpu.cli.errors import CommandError
from lapeig_gpu.cli.reading import missing_values_named

from .test_cli_commands import in_empty_folder  # noqa: F401
from .test_cli_other_programs import COUNT, HOUSES, ROWS, pcd_header
from .test_cli_tables import SAME_POINTS, load

pytestmark = pytest.mark.usefixtures("in_empty_folder")

TEXTS = SAME_POINTS | {
    "scans.pts": f"{COUNT}\n{ROWS}" * 2,
    "counted.txt": f"//X Y Z\n{COUNT}\n{ROWS}",
    "scan.pcd": f"{pcd_header(4, 'ascii')}\n" + ROWS.replace("\n", " 1\n"),
}
SAMPLES = HOUSES | {name: text.encode() for name, text in TEXTS.items()}
PIECES = [*(bytes([code]) for code in b',;|\t \n\r"#/\\-.0e\0\xff'), b"", b"NA", b"id", b"1e999", b"\n7\n"]
UNEXPLAINED = "a variant that lapeig does not read"


def damaged(data, generator):
    for _ in range(generator.randint(1, 3)):
        place = generator.randrange(1 + min(len(data), generator.choice([30, 200, 10_000])))
        end = place + generator.choice([0, 0, 1, 1, 5, 40, len(data)])
        data = data[:place] + generator.choice(PIECES) + data[end:]
    return data


@pytest.mark.parametrize("name", SAMPLES)
def test_damage(name, rounds=40):
    for seed in range(rounds):
        Path(name).write_bytes(damaged(SAMPLES[name], random.Random(f"{name} {seed}")))
        try:
            with missing_values_named(dataset := load(name)):
                np.asarray_chkfinite(dataset.points)
        except CommandError as error:
            assert not re.search("Error|Arrow|dtype|object|NoneType", str(error)), seed
            # A text table is never a mystery.
            assert name in HOUSES or name.endswith("pcd") or UNEXPLAINED not in str(error), seed


def test_ways_of_saving(rounds=300):
    for seed in range(rounds):
        generator = random.Random(seed)
        choose = generator.choice
        points = np.random.default_rng(seed).normal(0, 50, (choose([3, 30, 300]), choose([2, 3, 8]))).round(4)
        separator, mark = choose([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", "."), (" ", ".")])
        header = [f"m{place}" for place in range(points.shape[1])]
        rows = [header, *([f"{value:.4f}".replace(".", mark) for value in row] for row in points)]
        if has_labels := choose([True, False]):
            place, words = (
                generator.randint(0, len(header)),
                ["a", "kind 2", "b, c", "d;e", 'f "g"', "007", "é"],
            )
            for number, row in enumerate(rows):
                row.insert(place, "note" if row is header else words[number % len(words)])
        rows = rows if (has_header := choose([True, True, False])) else rows[1:]
        titles = choose([[], [["Survey"]], [["Survey of 2024"], []], [["Survey"] + [""] * (len(header) - 1)]])
        text = io.StringIO()
        quoting = choose([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(text, delimiter=separator, lineterminator=choose(["\n", "\r\n"]), quoting=quoting)
        writer.writerows([*titles, *rows, *[[""] * len(header)] * choose([0, 0, 2])])
        Path("in.csv").write_bytes(text.getvalue().encode(choose(["utf-8", "utf-8-sig"])))
        dataset = load("in.csv", standardize=False)
        np.testing.assert_array_equal(dataset.points, points, f"seed {seed}")
        if has_labels:
            assert dataset.passed[0].to_pylist() == [row[place] for row in rows[has_header:]], seed
