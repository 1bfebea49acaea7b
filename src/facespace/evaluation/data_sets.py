"""The same methods on several data sets, and the tables that set them side by side."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from facespace.datasets import Faces
from facespace.errors import RequestError
from facespace.evaluation.differences import as_columns, corrected
from facespace.evaluation.display import TITLES, Table, TableCell, p_text
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.methods import checked_label, free_name
from facespace.evaluation.tables import family_table, gap_cell, pair_cell

DataSource = Faces | str | Path


@dataclass(frozen=True, eq=False)
class Evaluations(Mapping[str, Evaluation[Any]]):
    """Each data set's evaluation, under that set's label."""

    evaluations: dict[str, Evaluation[Any]]

    def __getitem__(self, label: str) -> Evaluation[Any]:
        return self.evaluations[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.evaluations)

    def __len__(self) -> int:
        return len(self.evaluations)

    def differences(
        self, measure: str | None = None, *, controls: bool = False
    ) -> dict[str, list[Any]]:
        """The rows of each set's `differences`, after a column `data` with the set's label.

        `p_holm` is corrected for the rows of all the sets together. The parameters are those of
        `Evaluation.differences`.
        """
        return as_columns(self._difference_records(measure, controls), "data")

    def _difference_records(self, measure: str | None, controls: bool) -> list[dict[str, Any]]:
        return corrected(
            [
                {"data": label} | record
                for label, found in self.items()
                if found.on_splits or found.on_pairs
                for record in found.difference_records(measure, controls=controls)
            ]
        )

    def table(self) -> Table:
        """The main table, with a row for each method and columns for each data set."""
        header = ["Method"]
        columns: list[dict[str, TableCell]] = []
        names: dict[str, TableCell] = {}
        for label, found in self.items():
            results = found.results + found.controls
            names |= {each.method: TableCell(each.method) for each in found.results}
            names |= {each.method: TableCell(each.method, "control") for each in found.controls}
            for measure in found.results[0].main_measures:
                header.append(f"{label}: {TITLES[measure]} %")
                columns.append({result.method: result.cell(measure) for result in results})
        rows = [
            [cell, *(column.get(method, TableCell("–")) for column in columns)]
            for method, cell in names.items()
        ]
        records = [
            {"data": label, **record}
            for label, found in self.items()
            for record in found.table().records
        ]
        caption = "Each rate has its 95% interval, from resampling people."
        return Table("On each data set", header, rows, caption, name="results", records=records)

    def tables(self) -> dict[str, Table]:
        """The tables that cover all the data sets, under the names of their files in a report."""
        tables = [self.table()]
        header = ["Data", "Methods", "Measure", "Difference", "p", "Holm p"]
        for of_controls in False, True:
            records = self._difference_records(None, of_controls)
            rows = [
                [
                    *(record["data"], pair_cell(record), TITLES[record["measure"]]),
                    *(gap_cell(record), p_text(record["p"]), p_text(record["p_holm"])),
                ]
                for record in records
            ]
            if rows:
                tables.append(
                    family_table(header, rows, records, of_controls=of_controls, labels=2)
                )
        return {table.name: table for table in tables}

    def to_latex(self) -> str:
        """The main table as LaTeX that fits and needs no package."""
        return self.table().to_latex()

    def _repr_html_(self) -> str:
        return self.table().to_html()

    def to_dict(self) -> dict[str, Any]:
        """What `facespace evaluate --json` prints for several data sets."""
        differences = [
            record | {"control": of_controls}
            for of_controls in (False, True)
            for record in self._difference_records(None, of_controls)
        ]
        sets = {label: found.to_dict() for label, found in self.items()}
        return {"data_sets": sets, "differences": differences}


def labelled_sets(sources: Any) -> dict[str, DataSource]:
    """Data sets under their labels. Those of a list are called after their folders or files."""
    if not sources:
        raise RequestError("There is no data set to evaluate.")
    for source in sources.values() if isinstance(sources, Mapping) else sources:
        if not isinstance(source, Faces | str | os.PathLike) and not hasattr(source, "to_csv"):
            raise RequestError(
                f"A data set is a folder, a manifest or `Faces`, and not {type(source).__name__}. "
                "`Faces.from_images` makes one of images."
            )
    if isinstance(sources, Mapping):
        return {checked_label(label): source for label, source in sources.items()}
    sets: dict[str, DataSource] = {}
    for source in sources:
        sets[free_name(set_name(source), sets)] = source
    return sets


def set_name(source: DataSource) -> str:
    """The name of a data set's folder or manifest."""
    path = source.root if isinstance(source, Faces) else source
    if not isinstance(path, str | os.PathLike):
        return "data"
    path = Path(path).expanduser().resolve()
    if path.is_dir():
        return path.name or "data"
    # Manifests are often all called the same, and then their folders tell them apart.
    return path.parent.name if path.stem.lower() in ("faces", "manifest") else path.stem
