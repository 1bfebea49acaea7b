"""The command that runs a paper's experiment."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import note, say
from facespace.cli.research import faces_at, run
from facespace.cli.results import show_experiment, show_tables
lazy from facespace.papers import Reproduction


@click.command()
@click.argument("paper", type=click.Choice(["liu-wechsler", "havran"]))
@click.argument("data", type=options.PATH)
@options.splitting
@options.loading
@options.reporting
@options.scheduler
@options.as_json
def reproduce(
    paper: str, data: Path, pattern: str | None, out: Path | None, **request: Any
) -> None:
    """Run a paper's experiment on your faces, and judge its claims.

    The protocol is by default first:2 for liu-wechsler, and lausanne for havran. The report goes
    to facespace-PAPER unless --out names another folder.

    \b
    Example:
      facespace reproduce havran photos/ --out havran/
    """
    out = out or Path(f"facespace-{paper}")
    measure = partial(facespace.reproduce, paper, faces_at(data, pattern))
    run(f"reproduce {paper}", measure, _show, Reproduction.write, out=out, **request)


def _show(found: Reproduction) -> None:
    show_experiment(found.evaluation.experiment)
    show_tables(found.tables().values())
    say(f"\n{found.summary} {found.caution}".rstrip())
    note(found.notes)
