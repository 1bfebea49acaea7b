"""Score files, one comparison a line: two, four or five columns, or CSV with a header."""

import csv
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice, repeat
from pathlib import Path

import numpy as np

from facespace.arrays import Array
from facespace.errors import DataError, LimitError, RequestError
from facespace.files import whole_file
from facespace.limits import MAX_SCORE_ROWS
from facespace.metrics import Claims
from facespace.tables import (
    CsvFile,
    MissingColumnError,
    Row,
    open_text,
    read_table,
    text_lines,
    write_table,
)

_CLAIMED, _REAL, _PROBE = "bio_ref_subject_id", "probe_subject_id", "probe_template_id"
_MODEL, _ATTACK, _LABEL, _SCORE = "bio_ref_template_id", "probe_attack_type", "label", "score"
_SPELLINGS = {
    _CLAIMED: "claimed claimed_id claimed_identity reference_subject reference_subject_id",
    _REAL: "real real_id real_identity true_id true_identity probe_subject",
    _PROBE: "probe probe_id probe_name probe_reference_id test_label",
    _MODEL: "model_label bio_ref_reference_id",
    _LABEL: "genuine is_genuine target is_target same is_same mated match is_match class y_true",
    _SCORE: "scores similarity distance y_score",
}
_ALIASES = {alias: name for name, aliases in _SPELLINGS.items() for alias in aliases.split()}
# bob writes these beside its template ids. They stand in only where those are missing.
_KEYS = {_PROBE: ("probe_key", "key"), _MODEL: ("bio_ref_key",)}
_LAYOUTS = {
    2: [_LABEL, _SCORE],
    4: [_CLAIMED, _REAL, _PROBE, _SCORE],
    5: [_CLAIMED, _MODEL, _REAL, _PROBE, _SCORE],
}
_GENUINE = re.compile(
    r"\+?1([.,]0*)?|true|yes|genuine|client|target|match|mated|same|positive", re.IGNORECASE
)
_IMPOSTOR = re.compile(
    r"([-−]1|0)([.,]0*)?|false|no|impost[eo]r|(non[ _-]?|mis)(target|match|mated)|different"
    r"|negative",
    re.IGNORECASE,
)
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "none", "null"})
_HEAD_LINES = 100
_BATCH = 2**14

_Batch = tuple[Array, Mapping[str, Iterable[str]]]


@dataclass(frozen=True, eq=False)
class ScoreFile:
    """A file's comparisons. `scores` are similarities, with NaN for a failure to acquire.

    `claims` is there if the file compares each of its named probes with every enrolled person.
    `attacks` counts the lines left out as presentation attacks.
    """

    genuine: Array
    impostor: Array
    claims: Claims | None
    attacks: int


@dataclass(frozen=True, eq=False)
class _Columns:
    """The scores, and each text column as numbers into the distinct `texts` of all of them."""

    scores: Array
    numbers: dict[str, Array]
    texts: list[str]


def read_scores(path: Path | str, *, distances: bool = False) -> ScoreFile:
    """Read a score file. With `distances`, lower values mean more alike, and they are negated."""
    table = _open(Path(path))
    columns = _read_plain(table) or _gather(table, _careful_batches(table))
    if not columns.scores.size:
        raise DataError(f"{path}: has a header but no scores.")
    scores, numbers = -columns.scores if distances else columns.scores, columns.numbers
    if _LABEL in numbers:
        same = _labels(table, columns)
        return ScoreFile(scores[same], scores[~same], None, 0)
    if _ATTACK in numbers:
        licit = np.array([text.casefold() in _MISSING for text in columns.texts])[numbers[_ATTACK]]
        scores, numbers = scores[licit], {name: column[licit] for name, column in numbers.items()}
    same = numbers[_CLAIMED] == numbers[_REAL]
    attacks = columns.scores.size - scores.size
    return ScoreFile(scores[same], scores[~same], _matrix(scores, numbers), attacks)


def write_scores(
    path: Path | str,
    claims: Claims,
    *,
    people: Sequence[str],
    probe_subjects: Sequence[str],
    probe_names: Sequence[str],
) -> None:
    """Write every claim, whole or not at all. `people` names the columns; the others, the rows.

    A `.csv` file has bob.bio.base's columns. Any other has bob.measure's two, label and score.
    """
    path = Path(path)
    if (len(people), len(probe_subjects), len(probe_names)) != (
        claims.people,
        claims.probes,
        claims.probes,
    ):
        raise RequestError("Give a name for each enrolled person, and two for each probe.")
    if path.suffix.lower() != ".csv":
        with whole_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            for _, owner, columns, scores in _by_probe(claims):
                file.writelines(
                    f"{1 if column == owner else -1} {score!r}\n"
                    for column, score in zip(columns, scores, strict=True)
                )
        return
    enrolled = [_as_text(name) for name in people]
    subjects = [_as_text(name) for name in probe_subjects]
    column_of = {name: column for column, name in enumerate(enrolled)}
    named = [column_of.get(name, claims.people) for name in subjects]
    if len(column_of) < claims.people or named != claims.owner.clip(max=claims.people).tolist():
        raise RequestError("People's names must be distinct, and agree with the probes' owners.")
    rows = (
        line
        for row, _, columns, scores in _by_probe(claims)
        for line in zip(
            map(enrolled.__getitem__, columns),
            repeat(subjects[row]),
            repeat(_as_text(probe_names[row])),
            scores,
        )
    )
    write_table(path, _LAYOUTS[4], rows)


def _by_probe(claims: Claims) -> Iterator[tuple[int, int, range, list[float]]]:
    """Each probe's row and owner, the columns that it claims to be, and its scores there."""
    for row, owner in enumerate(claims.owner.tolist()):
        only_own = not claims.cross and owner < claims.people
        start, stop = (owner, owner + 1) if only_own else (0, claims.people)
        yield row, owner, range(start, stop), claims.scores[row, start:stop].tolist()


def _as_text(name: str) -> str:
    """Apostrophes go round a name that a reader might run, trim or take for a missing value.

    Other names start with a letter or a digit, so distinct names stay distinct.
    """
    plain = name[:1].isalnum() and name == _clean(name) and name.casefold() not in _MISSING
    return name if plain else _clean(f"'{name}'")


def _open(path: Path) -> CsvFile:
    keys = [key for spare in _KEYS.values() for key in spare]
    for required, optional in (
        ([_CLAIMED, _REAL, _SCORE], [_PROBE, _MODEL, _ATTACK, *keys]),
        ([_LABEL, _SCORE], []),
    ):
        try:
            table = read_table(
                path,
                required=required,
                optional=optional,
                aliases=_ALIASES,
                max_rows=MAX_SCORE_ROWS,
            )
        except MissingColumnError:
            continue
        for name, spare in _KEYS.items():
            for key in filter(table.columns.__contains__, spare):
                table.columns.setdefault(name, table.columns.pop(key))
        return table
    return _open_headless(path)


def _open_headless(path: Path) -> CsvFile:
    """A table whose columns are known by their number, below any lines of comment."""
    with open_text(path) as file:
        lines = list(islice(text_lines(file), _HEAD_LINES))
    if not "".join(lines).strip():
        raise DataError(f"{path}: is empty.")
    # The layout that most lines have, so that one odd line is reported and not obeyed.
    votes = [
        (delimiter, len(cells))
        for line in lines
        for delimiter in "\t;, "
        if _is_comparison(cells := _cells(line, delimiter))
    ]
    if not votes:
        raise DataError(
            f"{path}: lacks the columns of a score file. A CSV header needs label,score or "
            f"{_CLAIMED},{_REAL},score. With no header, lines need 2 columns (label, score), "
            "4 (claimed person, real person, probe, score) or 5 (with a model's name second)."
        )
    delimiter, width = max(votes, key=votes.count)
    rows = [_cells(line, delimiter) for line in lines]
    data = [cells for cells in rows if len(cells) == width and _is_comparison(cells)]
    ids = 1 if width == 2 else width - 2
    known = {cell for cells in data for cell in cells[:ids] if cell}
    # A damaged first line is no title: it names a known person or label, or is all numbers.
    start = next(
        place
        for place, cells in enumerate(rows)
        if cells and (cells in data or cells[0] in known or all(map(_is_number, cells)))
    )
    header = _LAYOUTS[width]
    # Columns are taken by place, which is a guess once a header has given them unknown names.
    names = [cell.casefold() for cell in rows[start - 1]] if start else []
    if len(names) == width and delimiter != " " and _ALIASES.get(names[-1], names[-1]) == _SCORE:
        raise DataError(
            f"{path}, line {start}: the header does not say which comparisons are genuine. "
            f"Name the columns label,score or {_CLAIMED},{_REAL},score."
        )
    columns = {name: place for place, name in enumerate(header)}
    return CsvFile(path, columns, delimiter, header, start, MAX_SCORE_ROWS)


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    while cells and not cells[-1].strip():
        cells.pop()
    return [] if line.startswith("#") else [cell.strip() for cell in cells]


def _is_comparison(cells: list[str]) -> bool:
    if len(cells) not in _LAYOUTS or (len(cells) == 2 and _is_genuine(cells[0]) is None):
        return False
    return _is_number(cells[-1])


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return False
    return True


def _is_genuine(label: str) -> bool | None:
    # numpy.savetxt writes labels as 1.000000000000000000e+00.
    label = label.lower().removesuffix("e+00")
    return True if _GENUINE.fullmatch(label) else False if _IMPOSTOR.fullmatch(label) else None


def _read_plain(table: CsvFile) -> _Columns | None:
    """The columns by NumPy's compiled parser, or None if any line needs the table's care."""
    if table.delimiter == ";":  # where 1.234 may be a thousand
        return None
    try:
        columns = _gather(table, _plain_batches(table))
    except ValueError:
        return None
    if any(text != _clean(text) or text.startswith('"') for text in columns.texts):
        return None
    if "" in columns.texts:
        blank = columns.texts.index("")
        if any((columns.numbers[name] == blank).any() for name in _needed(table)):
            return None
    return columns


def _plain_batches(table: CsvFile) -> Iterator[_Batch]:
    names = {place: name for name, place in table.columns.items()}
    fields = [
        (names[place], float if names[place] == _SCORE else object)
        if place in names
        else (str(place), "U1")
        for place in range(len(table.header))
    ]
    delimiter = None if table.delimiter == " " else table.delimiter
    with open_text(table.path) as file:
        lines = filter(str.strip, islice(text_lines(file), table.header_line, None))
        while batch := list(islice(lines, _BATCH)):
            rows = np.loadtxt(
                batch, fields, comments=None, delimiter=delimiter, quotechar='"', ndmin=1
            )
            if rows.size != len(batch):
                raise ValueError("a quotation spans lines")
            yield rows[_SCORE].copy(), {name: rows[name] for name in _text_columns(table)}


def _careful_batches(table: CsvFile) -> Iterator[_Batch]:
    rows, needed = iter(table), _needed(table)
    while batch := list(islice(rows, _BATCH)):
        scores = np.array([_score(table, row, needed) for row in batch])
        yield scores, {name: [_clean(row[name]) for row in batch] for name in _text_columns(table)}


def _score(table: CsvFile, row: Row, needed: list[str]) -> float:
    for name in needed:
        if not row[name]:
            raise table.error(row, f"{name} is empty.")
    if not row[_SCORE] and table.delimiter == " ":
        raise table.error(row, f"has fewer than the {len(table.header)} columns of other lines.")
    return math.nan if row[_SCORE].casefold() in _MISSING else table.number(row, _SCORE)


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).replace("\xa0", " ")


def _text_columns(table: CsvFile) -> list[str]:
    return [name for name in table.columns if name != _SCORE]


def _needed(table: CsvFile) -> list[str]:
    return [name for name in (_LABEL, _CLAIMED, _REAL) if name in table.columns]


def _gather(table: CsvFile, batches: Iterable[_Batch]) -> _Columns:
    number: defaultdict[str, int] = defaultdict(count().__next__)
    scores, total = [np.empty(0)], 0
    numbers = {name: [np.empty(0, np.int32)] for name in _text_columns(table)}
    for values, texts in batches:
        if (total := total + values.size) > table.max_rows:
            raise LimitError(f"{table.path}: over the limit of {table.max_rows:,} rows.")
        scores.append(values)
        for name, column in texts.items():
            numbers[name].append(np.fromiter(map(number.__getitem__, column), np.int32))
    joined = {name: np.concatenate(parts) for name, parts in numbers.items()}
    return _Columns(np.concatenate(scores), joined, list(number))


def _labels(table: CsvFile, columns: _Columns) -> Array:
    """True for each genuine comparison."""
    meanings = [_is_genuine(text) for text in columns.texts]
    if None in meanings:
        row = next(row for row in table if _is_genuine(row[_LABEL]) is None)
        raise table.error(
            row,
            f"the label is {row[_LABEL][:40]!r}. Use 1 or genuine for the same person, "
            "and -1, 0 or impostor for different people.",
        )
    if {"0", "-1"} <= set(columns.texts):
        raise DataError(
            f"{table.path}: has both 0 and -1 as labels, so it is unclear which are impostors. "
            "Use 1 for the same person, and one of them for different people."
        )
    return np.array(meanings)[columns.numbers[_LABEL]]


def _matrix(scores: Array, numbers: dict[str, Array]) -> Claims | None:
    """Probes against people, each person by the best of their models, if no cell is missing."""
    if _PROBE not in numbers or not scores.size:
        return None
    people, column = np.unique(numbers[_CLAIMED], return_inverse=True)
    probes, row = np.unique(_pairs(numbers[_REAL], numbers[_PROBE]), return_inverse=True)
    cells = probes.size * people.size
    if people.size < 2 or cells > scores.size:
        return None
    cell = row * people.size + column
    if not np.bincount(cell, minlength=cells).all():
        return None
    if cells < scores.size:
        # A probe that meets one model twice is a placeholder name, shared by many images.
        meetings = np.sort(_pairs(cell, numbers.get(_MODEL, 0)))
        if (meetings[1:] == meetings[:-1]).any():
            return None
    matrix = np.full(cells, math.nan)
    np.fmax.at(matrix, cell, scores)
    real = probes >> 32
    strangers = people.size + np.unique(real, return_inverse=True)[1]
    owner = np.where(np.isin(real, people), people.searchsorted(real), strangers)
    return Claims(matrix.reshape(probes.size, people.size), owner)


def _pairs(first: Array, second: Array | int) -> Array:
    return first.astype(np.int64) << 32 | second
