"""What a column's name says about it, and the names in --columns."""

import re
from itertools import groupby

from ..errors import CommandError

# Each pattern is matched with the whole of a name's words: "cell_id" and "CellID" are "cell id".
LABEL = (
    r"(.* )?(id|idx|uu?id|barcode|labels?|class|cluster|category|batch)|id .*|#|no|nr|index|objectid|fid|key"
    r"|row ?(id|num|number)|name|unnamed 0|sample|subject|patient|group|type|target|species|leiden|louvain"
    r"|classification|component"
)
COLOUR = r"[rgba]|red|green|blue"
INTENSITY = r"(scalar )?intensity"
ATTRIBUTE = rf"{INTENSITY}|n[xyz]|normal [xyz]|alpha|rgba?"  # of a point that has x and y
_DOUBTFUL = rf"y|{INTENSITY}|(.* )?(target|time|timestamp|date|colou?r|rgba?)"
_DOUBTFUL_IF_WHOLE = r"(.* )?(number|num|no|nr|index|code|zip|year|type|group)"
KNOWN = rf"{LABEL}|{_DOUBTFUL}|x( .*)?"
UNIT = re.compile(r"[(\[].+[)\]]\s*$|[_ ](mm|cm|km|mg|kg|g|m|ms|ml|hz)$", re.IGNORECASE)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))


def is_named(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, _words(name)))


def is_doubtful(name: str, is_whole: bool) -> bool:
    return is_named(name, f"{_DOUBTFUL}|{_DOUBTFUL_IF_WHOLE if is_whole else LABEL}")


def axis_places(names: list[str]) -> list[int]:
    """The columns named x, y and perhaps z, or none."""
    plain = [_words(UNIT.sub("", name)) for name in names]
    if not (plain.count("x") == plain.count("y") == 1 >= plain.count("z")):
        return []
    return [plain.index(axis) for axis in "xyz" if axis in plain]


def count_index(names: list[str]) -> int:
    """The columns without a name before those that have one, which is how pandas and R write an index."""
    return next((place for place, name in enumerate(names) if name.strip()), 0)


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
    """The option that selects these columns, ready to paste into a shell."""

    def spelled(place: int) -> str:
        if names[place].isidentifier() and names.count(names[place]) == 1:
            return names[place]
        return "0" * (str(place + 1) in names) + str(place + 1)  # --columns tries names before positions

    runs = [[place for _, place in run] for _, run in groupby(enumerate(places), lambda p: p[1] - p[0])]
    ranges = (f"{spelled(r[0])}:{spelled(r[-1])}" if len(r) > 2 else ",".join(map(spelled, r)) for r in runs)
    return f"--columns {','.join(ranges)}"
