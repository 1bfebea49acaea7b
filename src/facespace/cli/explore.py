"""The command that shows what PCA and ICA do to faces."""

from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import note, say
from facespace.cli.research import faces_at
lazy from facespace.report.folder import require_replaceable


@click.command()
@click.argument("data", type=options.PATH)
@options.method
@options.loading
@options.network
@click.option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    default="facespace-explore",
    show_default=True,
    callback=options.writable,
    help="Write the page here.",
)
def explore(data: Path, pattern: str | None, out: Path, **request: Any) -> None:
    """Write a page that shows what PCA and ICA do to your faces.

    The page shows people's faces and names. --method chooses whose map of people stands beside
    PCA's.

    \b
    Example:
      facespace explore photos/ --out lesson/
    """
    require_replaceable(out, "explore")
    seen = facespace.explore(faces_at(data, pattern), **request)
    page = seen.write(out)
    note(seen.notes)
    say(f"The page shows people's faces: {page}")
