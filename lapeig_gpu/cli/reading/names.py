"""What a column's name says about it, and the names in --columns."""

import re
import shlex
from itertools import groupby

from ..errors import CommandError

# Each pattern is matched with the whole of a name's words: "cell_id" and "CellID" are "cell id".
LABEL = (
    r"(.* )?(id|idx|uu?id|barcode|labels?|class|cluster|category|batch)|id .*|#|no|nr|index|objectid|fid|key"
    r"|row ?(id|num|number)|name|unnamed 0|sample|subject|patient|group|type|target|species|leiden|louvain"
    r"|classification|component"
)
DOUBTFUL = r"y|(.* )?(target|time|timestamp|date|colou?r|rgba?)"
DOUBTFUL_IF_WHOLE = r"(.* )?(number|num|no|nr|index|code|zip|year|type|group)"
COLOUR = r"[rgba]|red|green|blue"
INTENSITY = r"(scalar )?intensity"
POINT_ATTRIBUTE = rf"{INTENSITY}|n[xyz]|normal [xyz]|alpha|rgba?"
_UNIT = re.compile(r"[(\[].+[)\]]\s*$|[_ ](mm|cm|km|mg|kg|g|m|ms|ml|hz)$", re.IGNORECASE)
_LONGEST_NAMED_LIST = 100


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))


def is_named(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, _words(name)))


def is_label_name(name: str) -> bool:
    return is_named(name, LABEL)


def has_unit(name: str) -> bool:
    return bool(_UNIT.search(name))


def axis_places(names: list[str]) -> list[int]:
    """The columns named x, y and perhaps z, or none."""
    plain = [_words(_UNIT.sub("", name)) for name in names]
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


def columns_option(places: list[int], names: list[str]) -> str:
    """The option that selects these columns, ready to paste into a shell. Empty names give positions."""
    runs = [[place for _, place in run] for _, run in groupby(enumerate(places), lambda p: p[1] - p[0])]

    def spelled(labels: list[str]) -> str:
        ranges = (
            f"{labels[r[0]]}:{labels[r[-1]]}" if len(r) > 2 else ",".join(labels[p] for p in r) for r in runs
        )
        return ",".join(ranges)

    named = spelled(names)
    is_clear = all(re.fullmatch(r"[^-,:\0-\x1f][^,:\0-\x1f]*", names[place]) for place in places)
    if not (is_clear and len(named) <= _LONGEST_NAMED_LIST and len(set(names)) == len(names)):
        # A name goes before a position, so a position that is also a name gets a leading zero.
        positions, taken = map(str, range(1, len(names) + 1)), set(names)
        named = spelled(["0" * (position in taken) + position for position in positions])
    return f"--columns {shlex.quote(named)}"
