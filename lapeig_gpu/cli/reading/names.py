"""What a column's name says about it, and the names in --columns."""

import re
import shlex
from itertools import groupby

from ..errors import CommandError

# The last word of a name such as cell_id or ClusterLabel.
_LABEL_WORDS = {
    "id",
    "idx",
    "uid",
    "uuid",
    "barcode",
    "label",
    "labels",
    "class",
    "cluster",
    "category",
    "batch",
}
_LABEL_NAMES = {
    *("#", "no", "nr", "index", "row", "row number", "rownum", "rowid", "objectid", "fid", "key", "name"),
    *("unnamed 0", "index level 0", "sample", "subject", "patient", "group", "type", "target", "species"),
    *("leiden", "louvain", "classification", "component"),
}
_DOUBTFUL_WORDS = {"target", "time", "timestamp", "date", "color", "colour", "rgb", "rgba"}
_DOUBTFUL_IF_WHOLE = {"number", "num", "no", "nr", "index", "code", "zip", "year", "type", "group"}
_COLOURS = {"red", "green", "blue"}
_POINT_ATTRIBUTES = {
    "nx",
    "ny",
    "nz",
    "normal x",
    "normal y",
    "normal z",
    "intensity",
    "alpha",
    "rgb",
    "rgba",
}
_UNIT = re.compile(r"[(\[].+[)\]]\s*$|[_ ](mm|cm|km|mg|kg|g|m|ms|ml|hz)$", re.IGNORECASE)
_LONGEST_NAMED_LIST = 100


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|#", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())


def is_label_name(name: str) -> bool:
    words = words_of(name)
    return bool(words) and (words[-1] in _LABEL_WORDS or words[0] == "id" or " ".join(words) in _LABEL_NAMES)


def is_doubtful_name(name: str, whole: bool) -> bool:
    last = "".join(words_of(name)[-1:])
    return last in _DOUBTFUL_WORDS or last in _LABEL_WORDS or (whole and last in _DOUBTFUL_IF_WHOLE)


def is_point_attribute(name: str) -> bool:
    return " ".join(words_of(name)) in _POINT_ATTRIBUTES


def has_unit(name: str) -> bool:
    return bool(_UNIT.search(name))


def _letters(names: list[str]) -> list[str]:
    return [" ".join(words_of(_UNIT.sub("", name))) for name in names]


def colour_places(names: list[str]) -> set[int]:
    plain = _letters(names)
    places = {place for place, name in enumerate(plain) if name in _COLOURS}
    places = places if len(places) >= 3 else set()
    for start in range(len(plain) - 2):
        if plain[start : start + 3] in (["r", "g", "b"], ["b", "g", "r"]):
            places.update(range(start, start + 3 + (plain[start + 3 : start + 4] == ["a"])))
    return places


def axis_places(names: list[str]) -> list[int]:
    """The columns named x, y and perhaps z, or none."""
    plain = _letters(names)
    if not (plain.count("x") == plain.count("y") == 1 >= plain.count("z")):
        return []
    return [plain.index(axis) for axis in "xyz" if axis in plain]


def abridged(names: list[str], most: int = 8) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 2])}, ..., {names[-1]} ({len(names):,} in all)"


def _find(word: str, names: list[str]) -> int | None:
    word = word.strip()
    for fold in (str, str.casefold):
        places = [place for place, name in enumerate(names) if fold(name) == fold(word)]
        if len(places) > 1:
            raise CommandError(
                f"{len(places)} columns are named {word!r}. Give --columns a position instead."
            )
        if places:
            return places[0]
    return int(word) - 1 if word.isdecimal() and 1 <= int(word) <= len(names) else None


def _expand(item: str, names: list[str]) -> list[int]:
    if (place := _find(item, names)) is not None:
        return [place]
    if "," in item:
        return [place for part in item.split(",") for place in _expand(part, names)]
    first, last = (_find(end, names) for end in item.partition(":")[::2])
    if first is None or last is None or first > last:
        raise CommandError(
            f"--columns: {item.strip()!r} is not a column, a position from 1 to {len(names)}, or a range "
            f"FIRST:LAST. The columns are {abridged(names, 30)}."
        )
    return list(range(first, last + 1))


def parse_columns(items: list[str], names: list[str]) -> list[int]:
    places = [place for item in items for place in _expand(item, names)]
    if len(set(places)) < len(places):
        raise CommandError("--columns names a column twice, which would double its weight. Name each once.")
    return places


def columns_option(places: list[int], names: list[str], by_name: bool) -> str:
    """The option that selects these columns, ready to paste into a shell."""
    runs = [[place for _, place in run] for _, run in groupby(enumerate(places), lambda p: p[1] - p[0])]

    def spelled(labels: list[str]) -> str:
        ranges = (
            f"{labels[r[0]]}:{labels[r[-1]]}" if len(r) > 2 else ",".join(labels[p] for p in r) for r in runs
        )
        return ",".join(ranges)

    named = spelled(names)
    is_clear = all(names.count(names[p]) == 1 and not set(names[p]) & set(",:") for p in places)
    if not (by_name and is_clear and len(named) <= _LONGEST_NAMED_LIST):
        named = spelled([str(number) for number in range(1, len(names) + 1)])
    return f"--columns {shlex.quote(named)}"
