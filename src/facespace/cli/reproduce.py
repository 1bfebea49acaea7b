"""The command that runs a paper's experiment."""

from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import command_line, note, print_json, print_table, say
from facespace.cli.research import faces_at
from facespace.cli.results import show_experiment
lazy from facespace.papers import Reproduction
lazy from facespace.report.content import Entry


@click.command()
@click.argument("paper", type=click.Choice(["liu-wechsler", "havran"]))
@click.argument("data", type=options.PATH)
@options.splitting
@options.loading
@options.reporting
@options.scheduler
@options.as_json
def reproduce(
    paper: str,
    data: Path,
    pattern: str | None,
    out: Path | None,
    photos: bool,
    scheduler: str | None,
    as_json: bool,
    **request: Any,
) -> None:
    """Run a paper's experiment on your faces, and judge its claims.

    The protocol is by default first:2 for liu-wechsler, and lausanne for havran. The report goes
    to facespace-PAPER unless --out names another folder.

    \b
    Example:
      facespace reproduce havran photos/ --out havran/
    """
    with facespace.cluster(scheduler):
        found = facespace.reproduce(paper, faces_at(data, pattern), **request)
    if as_json:
        print_json(found.to_dict())
    else:
        _show(found)
    page = found.write(out or f"facespace-{paper}", command=command_line(), photos=photos)
    say(f"\nReport: {page}", err=True)


def _show(found: Reproduction) -> None:
    """Print the experiment, its tables, the summary and any notes."""
    show_experiment(found.evaluation.experiment)
    for table in found.tables():
        say(f"\n{table.title}\n")
        rows = [list(map(_as_text, row)) for row in table.rows]
        print_table(table.header, rows)
        say(f"\n{table.caption}")
    say(f"\n{found.summary} {found.caution}".rstrip())
    note(found.notes)


def _as_text(cell: Entry) -> str:
    return f"{cell.text} ({cell.detail})" if cell.detail else cell.text
