"""Score files, one comparison a line: two, four or five columns, or CSV with a header."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from statistics import mode

import numpy as np

from facespace.arrays import Array
from facespace.errors import DataError
from facespace.files import whole_file
from facespace.limits import MAX_SCORE_ROWS
from facespace.metrics import Claims, area_under_curve
from facespace.tables import (
    DELIMITERS,
    Batch,
    CsvFile,
    MissingColumnError,
    Row,
    find_delimiter,
    first_lines,
    read_table,
    split_line,
)

# The columns have the names that bob.bio.base gives them.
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
_STAND_INS = {"probe_key": _PROBE, "key": _PROBE, "bio_ref_key": _MODEL}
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

    @cached_property
    def acquired(self) -> dict[str, Array]:
        """The "genuine" and the "impostor" scores, without the failures to acquire."""
        both = {"genuine": self.genuine, "impostor": self.impostor}
        return {kind: scores[~np.isnan(scores)] for kind, scores in both.items()}

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve of the acquired scores."""
        return area_under_curve(**self.acquired)

    @property
    def failed(self) -> int:
        """How many scores are failures to acquire."""
        return int(np.isnan(self.genuine).sum() + np.isnan(self.impostor).sum())


def read_scores(path: Path | str, *, distances: bool = False) -> ScoreFile:
    """Read a score file. With `distances`, lower values mean more alike, and they are negated."""
    table = _open(Path(path))
    table.refuse_too_many_lines()
    scores, codes, texts = _read_columns(table)
    if distances:
        scores = -scores
    if _LABEL in codes:
        is_genuine = _label_meanings(table, texts)[codes[_LABEL]]
        return ScoreFile(scores[is_genuine], scores[~is_genuine], None, 0)
    attacks = 0
    if _ATTACK in codes:
        names_an_attack = np.array([text.casefold() not in _MISSING for text in texts])
        is_attack = names_an_attack[codes[_ATTACK]]
        attacks = int(is_attack.sum())
        scores = scores[~is_attack]
        codes = {name: column[~is_attack] for name, column in codes.items()}
    is_genuine = codes[_CLAIMED] == codes[_REAL]
    return ScoreFile(scores[is_genuine], scores[~is_genuine], _claims(scores, codes), attacks)


def write_scores(path: Path, blocks: Iterable[tuple[Array, Array]]) -> None:
    """Write bob.measure's two columns, label and score, whole or not at all.

    Each block holds two flat arrays: whether each claim is genuine, and its score.
    """
    with whole_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for is_genuine, scores in blocks:
            lines = zip(np.where(is_genuine, 1, -1).tolist(), scores.tolist(), strict=True)
            file.writelines(f"{label} {score!r}\n" for label, score in lines)


def _open(path: Path) -> CsvFile:
    open_with = partial(read_table, path, aliases=_ALIASES, max_rows=MAX_SCORE_ROWS)
    with suppress(MissingColumnError):
        optional = [_PROBE, _MODEL, _ATTACK, *_STAND_INS]
        table = open_with(required=[_CLAIMED, _REAL, _SCORE], optional=optional)
        for stand_in, name in _STAND_INS.items():
            if stand_in in table.columns:
                table.columns.setdefault(name, table.columns.pop(stand_in))
        return table
    with suppress(MissingColumnError):
        return open_with(required=[_LABEL, _SCORE])
    return _open_by_position(path)


def _open_by_position(path: Path) -> CsvFile:
    """A table without a header, whose number of columns says what they hold."""
    texts = first_lines(path)
    if not "".join(texts).strip():
        raise DataError(f"{path}: is empty.")
    layouts = []
    for text in texts:
        delimiter = find_delimiter(text, DELIMITERS + " ")
        cells = split_line(text, delimiter)
        if _is_comparison(cells):
            layouts.append((delimiter, len(cells)))
    if not layouts:
        raise DataError(
            f"{path}: lacks the columns of a score file. A CSV header needs label,score or "
            f"{_CLAIMED},{_REAL},score. With no header, lines need 2 columns (label, score), "
            "4 (claimed person, real person, probe, score) or 5 (with a model's name second). "
            "If spaces part the columns, no name may hold a comma or a semicolon."
        )
    # Taking the commonest layout means that one odd line is reported, and not obeyed.
    delimiter, width = mode(layouts)
    lines = [[cell.strip() for cell in split_line(text, delimiter)] for text in texts]
    comparisons = [cells for cells in lines if len(cells) == width and _is_comparison(cells)]
    # The data start at the first label, person or number, so that a damaged first line is
    # reported and not passed over as a title.
    known = {cell for cells in comparisons for cell in cells[:-1]}
    start = next(place for place, cells in enumerate(lines) if _may_be_data(cells, known))
    above = lines[start - 1] if start else []
    if delimiter != " " and len(above) == width:
        last_name = above[-1].casefold()
        if _ALIASES.get(last_name, last_name) == _SCORE:
            raise DataError(
                f"{path}, line {start}: the header does not say which comparisons are "
                f"genuine. Name the columns label,score or {_CLAIMED},{_REAL},score."
            )
    header = _LAYOUTS[width]
    columns = {name: place for place, name in enumerate(header)}
    return CsvFile(path, columns, delimiter, header, start, MAX_SCORE_ROWS)


def _is_comparison(cells: list[str]) -> bool:
    if len(cells) not in _LAYOUTS or cells[0].startswith("#"):
        return False
    if len(cells) == 2 and _is_genuine(cells[0]) is None:
        return False
    return _is_number(cells[-1])


def _may_be_data(cells: list[str], known: set[str]) -> bool:
    return bool(cells) and (cells[0] in known or all(map(_is_number, cells)))


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return False
    return True


def _is_genuine(label: str) -> bool | None:
    # numpy.savetxt writes labels as 1.000000000000000000e+00.
    label = label.strip().lower().removesuffix("e+00")
    if _GENUINE.fullmatch(label):
        return True
    return False if _IMPOSTOR.fullmatch(label) else None


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).replace("\xa0", " ")


def _read_columns(table: CsvFile) -> tuple[Array, dict[str, Array], list[str]]:
    """The scores, each other column as codes, and the distinct texts that the codes index."""
    code_of: defaultdict[str, int] = defaultdict(count().__next__)
    score_parts = []
    code_parts: dict[str, list[Array]] = {name: [] for name in table.columns if name != _SCORE}
    for batch in table.batches():
        score_parts.append(_scores(table, batch))
        for name, parts in code_parts.items():
            parts.append(np.fromiter(map(code_of.__getitem__, batch.columns[name]), np.int32))
    if not code_of:
        raise DataError(f"{table.path}: has a header but no scores.")

    # Spellings that differ only in spaces or Unicode form get one code.
    texts = list(dict.fromkeys(map(_clean, code_of)))
    clean_code_of = {text: code for code, text in enumerate(texts)}
    clean_codes = np.array([clean_code_of[_clean(text)] for text in code_of], np.int32)
    codes = {name: clean_codes[np.concatenate(parts)] for name, parts in code_parts.items()}

    for name in (_LABEL, _CLAIMED, _REAL):
        if name in codes and clean_code_of.get("", -1) in codes[name]:
            row = next(row for row in table if not row[name])
            raise table.error(row, f"{name} is empty.")
    return np.concatenate(score_parts), codes, texts


def _scores(table: CsvFile, batch: Batch) -> Array:
    """A batch's scores. Only those that Python would refuse or misread need a look each."""
    cells = batch.columns[_SCORE]
    text = "".join(cells)
    points_are_decimal = "." not in text or table.decimal_mark(_SCORE, ".") == "."
    if points_are_decimal and "_" not in text:
        with suppress(ValueError):
            return np.array(cells, float)
    return np.array([_score(table, row) for row in batch])


def _score(table: CsvFile, row: Row) -> float:
    if not row[_SCORE] and table.delimiter == " ":
        raise table.error(row, f"has fewer than the {len(table.header)} columns of other lines.")
    return math.nan if row[_SCORE].casefold() in _MISSING else table.number(row, _SCORE)


def _label_meanings(table: CsvFile, labels: list[str]) -> Array:
    """For each distinct label, whether it marks a genuine comparison."""
    meanings = [_is_genuine(label) for label in labels]
    if None in meanings:
        row = next(row for row in table if _is_genuine(_clean(row[_LABEL])) is None)
        raise table.error(
            row,
            f"the label is {row[_LABEL][:40]!r}. Use 1 or genuine for the same person, "
            "and -1, 0 or impostor for different people.",
        )
    if {"0", "-1"} <= set(labels):
        raise DataError(
            f"{table.path}: has both 0 and -1 as labels, so it is unclear which are impostors. "
            "Use 1 for the same person, and one of them for different people."
        )
    return np.array(meanings)


def _claims(scores: Array, codes: dict[str, Array]) -> Claims | None:
    """The matrix of probes by people, if it is complete. A person's best model gives the score."""
    if _PROBE not in codes or not scores.size:
        return None
    people, column = np.unique(codes[_CLAIMED], return_inverse=True)
    probes, row = np.unique(_pair_codes(codes[_REAL], codes[_PROBE]), return_inverse=True)
    cell_count = probes.size * people.size
    if people.size < 2 or cell_count > scores.size:
        return None
    cell = row * people.size + column
    if not np.bincount(cell, minlength=cell_count).all():
        return None
    if cell_count < scores.size:
        # If a probe meets one model twice, its name is a placeholder that many images share.
        meetings = np.sort(_pair_codes(cell, codes.get(_MODEL, 0)))
        if (meetings[1:] == meetings[:-1]).any():
            return None
    matrix = np.full(cell_count, math.nan)
    np.fmax.at(matrix, cell, scores)

    # An enrolled person's probes belong to that column. Strangers are numbered after the last.
    real_person = probes >> 32
    _, person_number = np.unique(real_person, return_inverse=True)
    is_enrolled = np.isin(real_person, people)
    owner = np.where(is_enrolled, people.searchsorted(real_person), people.size + person_number)
    return Claims(matrix.reshape(probes.size, people.size), owner)


def _pair_codes(first: Array, second: Array | int) -> Array:
    """One code for each pair of codes, with `first` in the upper 32 bits."""
    return (first.astype(np.int64) << 32) | second
