"""What running a paper's experiment found."""

import os
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any, Literal

from facespace.evaluation.results import Evaluation
from facespace.papers.findings import Finding, tally
from facespace.report.content import Chart, Entry, Report, Sheet, Table, gap_entry
lazy from facespace.report.page import publish

_TONES: dict[str, Literal["good", "bad", "open"]] = {
    "holds": "good",
    "does not hold": "bad",
    "too close to call": "open",
}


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
    rows: tuple[dict[str, Any], ...] = field(default=(), repr=False)  # the table, as numbers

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
            "table": list(self.rows),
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
            The folder to write to. Of what is there, only an earlier report is replaced.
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

        report = Report(
            self.title,
            self.summary,
            self.evaluation,
            self.to_dict(),
            caution=self.caution,
            tables=self.tables(),
            charts=self.figures,
            sheets=self._sheets(),
            notes=self.notes,
        )
        return publish(report, Path(out), command=command, photos=photos)

    def tables(self) -> list[Table]:
        """The verdicts and then the paper's own table, ready to be shown."""
        rows = [
            [
                Entry(found.claim, f"{found.source} · {found.evidence}"),
                gap_entry(found.difference),
                Entry(found.verdict, tone=_TONES[found.verdict]),
            ]
            for found in self.claims
        ]
        header = ["Claim", "Difference, points", "Verdict"]
        verdicts = Table("The paper's claims", header, rows, self.reading, prose=True)
        return [verdicts, self.table] if self.table else [verdicts]

    def _sheets(self) -> dict[str, Sheet]:
        """The CSV files of the claims, the figures' points and the paper's table, by name."""
        claims = [
            (found.claim, found.source, found.verdict, found.evidence, *astuple(found.difference))
            for found in self.claims
        ]
        points = []
        for figure in self.figures:
            for curve in figure.curves:
                for place, (x, y) in enumerate(zip(curve.x, curve.y, strict=True)):
                    spread = curve.spread[place] if curve.spread else None
                    points.append((figure.name, curve.label, x, y, spread))
        sheets = {
            "claims.csv": Sheet(
                ["claim", "source", "verdict", "evidence", "difference", "low", "high"], claims
            ),
            "curves.csv": Sheet(["figure", "curve", "x", "y", "spread"], points),
        }
        if self.rows:
            header = list(self.rows[0])
            sheets["table.csv"] = Sheet(header, [list(row.values()) for row in self.rows])
        return sheets
