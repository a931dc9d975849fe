"""Reads a CSV, TSV or JSON Lines file as people and spreadsheets really save them."""

import codecs
import csv
import io
import json
import math
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from explainlab_kit.data import DataError

SPLIT_COLUMNS = ("exp_split", "split", "partition", "subset", "set")
SPLITS = ("train", "dev", "test")
_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
_TITLE_ROWS = 20  # how far down a header may stand

Record = tuple[int, list[str]]  # the line on which a row starts, and its cells


@dataclass(frozen=True)
class Table:
    """Cells are stripped strings, and every row is as long as the header."""

    name: str
    header: Sequence[str]
    """Without a header in the file, the columns are named "1", "2" and so on."""
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    """Where each row starts in the file, for messages."""
    has_header: bool = True

    def find(self, usual: Sequence[str], chosen: str | None = None) -> int | None:
        """The column `chosen` (a name, or a number from 1), else the first of `usual` there is.

        Case, spaces and punctuation in names do not matter. A `chosen` column must exist.
        """
        keys = [name_key(name) for name in self.header]
        for name in usual if chosen is None else [chosen]:
            if keys.count(name_key(name)) > 1:
                raise DataError(
                    f"{self.name} has several columns named {name!r}. "
                    "Rename one, or choose the column by its number."
                )
            if name_key(name) in keys:
                return keys.index(name_key(name))
        if chosen is None:
            return None
        if chosen.isdecimal() and 1 <= int(chosen) <= len(keys):
            return int(chosen) - 1
        raise DataError(f"{self.name} has no column {chosen!r}. {self._contents()}")

    def require(self, usual: Sequence[str], chosen: str | None, option: str) -> int:
        """Like `find`, but a missing column is an error that points to the user's `option`."""
        column = self.find(usual, chosen)
        if column is None:
            raise DataError(
                f"{self.name} has no column named {', '.join(usual)}. {self._contents()} "
                f"Give the column's name or number with {option}."
            )
        return column

    def _contents(self) -> str:
        cells = self.header if self.has_header else self.rows[0]
        listed = ", ".join(repr(cell[:30]) for cell in cells)
        return f"Its {'columns are' if self.has_header else 'first row is'} {listed}."


def read_table(path: str | Path, known: Iterable[str | None] = ()) -> Table:
    """Read a table in any usual encoding, with commas, tabs, semicolons or bars, or JSON Lines.

    The header is the early row that holds most of the `known` column names, and rows above it
    are titles. If no row holds any, the file has no header. Blank rows and repeats of the header
    are skipped.
    """
    path = Path(path).expanduser()
    text = _decode(path)
    if not text.strip():
        raise DataError(f"{path.name} is empty.")
    if re.match(r'\s*(\[\s*)?\{\s*"', text) or path.suffix.lower() in {".jsonl", ".ndjson"}:
        table = _json_table(path.name, text)
    else:
        names = {name_key(name) for name in known if name and not name.isdecimal()}
        table = _delimited_table(path.name, _records(path.name, text, names), names)
    if not table.rows:
        raise DataError(f"{path.name} has a header but no rows.")
    return table


def name_key(name: str) -> str:
    """What is left of a name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def as_number(cell: str) -> float | None:
    """A small number such as a rating, with a decimal point or comma. None if it is none."""
    try:
        value = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def describe_dropped(dropped: Mapping[str, int], total: int) -> list[str]:
    """One sentence on the rows dropped for each reason ("without a text"), or none."""
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
    return [f"Dropped {sum(dropped.values()):,} of {total:,} rows: {reasons}."] if reasons else []


def split_name(cell: str) -> str | None:
    """Which of `SPLITS` a cell of a split column means, if any."""
    return _SPLIT_NAMES.get(name_key(cell))


def seeded_split(given: Sequence[str | None], seed: int = 0) -> list[str]:
    """Each row's part, one of `SPLITS`. None in `given` counts as "train".

    If no row is given to "dev", or to "test", that part is a random tenth of the training rows.
    """
    parts = [part or "train" for part in given]
    spare = [row for row, part in enumerate(parts) if part == "train"]
    random.Random(seed).shuffle(spare)
    size = max(1, round(len(spare) / 10))
    for part in ("test", "dev"):
        if part not in parts:
            for row in spare[:size]:
                parts[row] = part
            spare = spare[size:]
    if not spare:
        raise DataError(f"{len(parts)} usable rows leave nothing to train on.")
    return parts


def _decode(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        raise DataError(
            f"{path.name} is a workbook, an archive or a Parquet file. Save the table as CSV."
        )
    text = _guess_text(raw)
    if text is None or "\0" in text:
        raise DataError(f"{path.name} is not text in a known encoding. Save it as UTF-8.")
    return re.sub(r"\r+\n?", "\n", text.replace("\ufeff", ""))


def _guess_text(raw: bytes) -> str | None:
    if b"\0" not in raw and not raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            return raw.decode()
        except UnicodeDecodeError:
            # Detectors mistake a few accents among ASCII for a rarer code page.
            if len(re.findall(rb"[\x80-\xff]", raw)) < len(raw) / 10:
                return raw.decode("cp1252", errors="replace")
    from charset_normalizer import from_bytes

    match = from_bytes(raw).best()
    return None if match is None else str(match)


def _json_table(name: str, text: str) -> Table:
    whole = text.lstrip().startswith("[")
    objects = []
    for line, source in [(1, text)] if whole else enumerate(text.split("\n"), 1):
        if not source.strip():
            continue
        try:
            value = json.loads(source)
        except json.JSONDecodeError as error:
            where = line + error.lineno - 1
            raise DataError(f"{name}, line {where}, is not valid JSON: {error.msg}.") from error
        objects += list(enumerate(value, 1)) if whole else [(line, value)]
    for line, value in objects:
        if not isinstance(value, dict):
            raise DataError(f'{name}, line {line}: expected an object such as {{"text": ...}}.')
    header = list(dict.fromkeys(key for _, value in objects for key in value))
    rows = [[_json_cell(value.get(key)) for key in header] for _, value in objects]
    return Table(name, header, rows, [line for line, _ in objects])


def _json_cell(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_json_cell, value))
    return "" if value is None else str(value).strip()


def _records(name: str, text: str, names: set[str]) -> list[Record]:
    """The rows under the separator that finds most known names, and then the most even rows."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    # Tab-separated files often have no quoting, and then a quotation mark is just a character.
    dialects = [(separator, True) for separator in ",\t;|"] + [("\t", False)]
    readings = [_parse(text, *dialect) for dialect in dialects if dialect[0] in text]

    def merit(reading: tuple[list[Record], int | None]) -> tuple[int, float, bool]:
        records, broken = reading
        widths = Counter(len(cells) for _, cells in records)
        even = max((count for width, count in widths.items() if width > 1), default=0)
        found = max((_known(cells, names) for _, cells in records[:_TITLE_ROWS]), default=0)
        return found, even / max(len(records) + (broken is not None), 1), broken is None

    records, broken = max(readings or [_parse(text, ",", True)], key=merit)
    if broken is not None:
        raise DataError(
            f"{name}, line {broken}: a quotation mark is never closed, or stands inside a quoted "
            'cell without being doubled ("").'
        )
    if not records:
        raise DataError(f"{name} is empty.")
    return records


def _parse(text: str, separator: str, quoted: bool) -> tuple[list[Record], int | None]:
    """The rows that are not blank, and the line at which reading broke down, if it did."""
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    records, line = [], 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                records.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        return records, line
    return records, None


def _known(cells: Sequence[str], names: set[str]) -> int:
    return sum(name_key(cell) in names for cell in cells if len(cell) < 100)


def _delimited_table(name: str, records: list[Record], names: set[str]) -> Table:
    early = [cells for _, cells in records[:_TITLE_ROWS]]
    filled = [sum(map(bool, cells)) for cells in early]
    first = next(row for row, count in enumerate(filled) if count > 1 or max(filled) == 1)
    # Only titles may stand above a header, so a cell that says "review" in the data is no header.
    last = next((row for row, count in enumerate(filled) if count == max(filled)), first)
    best = max(range(last + 1), key=lambda row: (_known(early[row], names), filled[row]))
    has_header = _known(early[best], names) > 0
    if has_header:
        header = early[best]
        body = [record for record in records[best + 1 :] if record[1] != header]
    else:
        body = records[first:]
        width = Counter(len(cells) for _, cells in body).most_common(1)[0][0]
        while not any(any(cells[width - 1 :]) for _, cells in body):
            width -= 1  # each line ends in a separator
        header = [str(column + 1) for column in range(width)]
    for line, cells in body:
        if any(cells[len(header) :]):
            raise DataError(
                f"{name}, line {line}, has {len(cells)} cells where {len(header)} belong. "
                "Put quotation marks around a text that contains the separator."
            )
    rows = [(cells + [""] * len(header))[: len(header)] for _, cells in body]
    return Table(name, header, rows, [line for line, _ in body], has_header)
