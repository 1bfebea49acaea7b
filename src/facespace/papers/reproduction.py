"""What running a paper's experiment found."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from facespace.evaluation.display import Table
from facespace.evaluation.evaluation import Evaluation
from facespace.papers.findings import Finding, tally, verdicts_table
from facespace.report.charts import Chart, points_table
lazy from facespace.report.drawing import draw_chart
lazy from facespace.report.page import publish, report_files


@dataclass(frozen=True)
class Reproduction:
    """The verdicts on a paper's claims, with its figures and table redone on other faces."""

    paper: str
    title: str
    claims: tuple[Finding, ...]
    reading: str  # how the claims were turned into tests
    figures: tuple[Chart, ...] = field(repr=False)
    evaluation: Evaluation = field(repr=False)
    notes: tuple[str, ...] = ()
    caution: str = ""  # set if sizes were chosen on the test set
    table: Table | None = field(default=None, repr=False)

    @property
    def summary(self) -> str:
        """Two sentences that count the verdicts."""
        return tally(self.claims)

    @property
    def optimistic(self) -> bool:
        """Whether sizes were chosen on the test set, which flatters the rates."""
        return bool(self.caution)

    def to_dict(self) -> dict[str, Any]:
        """What `facespace reproduce --json` prints."""
        evaluation = self.evaluation.to_dict()
        return {
            "paper": self.paper,
            "summary": self.summary,
            "optimistic": self.optimistic,
            "caution": self.caution,
            "claims": [asdict(claim) for claim in self.claims],
            "reading": self.reading,
            "table": list(self.table.records) if self.table else [],
            **evaluation,
            "notes": [*self.notes, *evaluation["notes"]],
            "figures": [asdict(figure) for figure in self.figures],
        }

    def write(
        self, out: str | os.PathLike[str], *, command: str = "", photos: bool = False
    ) -> Path:
        """Write report.html and its files, and return the page's path.

        Parameters
        ----------
        out
            The folder to write to. Of what is there, only this paper's report is replaced.
        command
            Shown on the page as the way to run the experiment again.
        photos
            Whether the page may show people's faces, such as those of the worst errors.

        Examples
        --------
        >>> found = facespace.reproduce("liu-wechsler", facespace.load_sample())
        >>> found.write("liu-wechsler").name
        'report.html'
        """
        files = report_files(
            self.evaluation,
            self.to_dict(),
            title=self.title,
            summary=self.summary,
            command=command,
            photos=photos,
            caution=self.caution,
            tables=[*self.tables().values(), points_table(self.figures)],
            plots=map(draw_chart, self.figures),
            notes=self.notes,
        )
        return publish(files, out)

    def tables(self) -> dict[str, Table]:
        """The verdicts and then the paper's own table, under the names of their files."""
        verdicts = verdicts_table(self.claims, self.reading)
        return {table.name: table for table in (verdicts, self.table) if table}
