"""Commands that manage the doors, and show who came to them."""

import sys

import click

import facespace
from facespace.cli import options
from facespace.cli.output import local_time, print_json, print_table, say
from facespace.roles import ROLES
lazy from facespace.events import event_table
lazy from facespace.names import door_name
lazy from facespace.tables import write_rows
lazy from facespace.times import in_words, shown


@click.group()
def token() -> None:
    """Give each door or program a token of its own, and revoke it.

    \b
    Examples:
      facespace token add office.gallery "Front door" --role kiosk
      facespace token list office.gallery
      facespace token revoke office.gallery "Front door"
    """


@token.command()
@options.gallery
@click.argument("name")
@click.option(
    "--role",
    required=True,
    type=click.Choice(ROLES),
    help="An owner may do everything. A door asks for a name and a kiosk finds it, both with a "
    "liveness challenge. A program verifies still photos.",
)
@options.as_json
def add(path: str, name: str, role: str, as_json: bool) -> None:
    """Make a token, and show it this once. The gallery keeps only its hash."""
    with facespace.Gallery.open(path) as gallery:
        secret = gallery.tokens.add(name, role)
    if as_json:
        return print_json({"name": door_name(name), "role": role, "token": secret})
    say(secret)
    say("It is shown only this once. Send it as a bearer token, or open the page at", err=True)
    say("the service's address followed by #token= and the token.", err=True)


@token.command("list")
@options.gallery
@options.as_json
def list_tokens(path: str, as_json: bool) -> None:
    """Show the tokens' names and roles, and when each was last used."""
    with facespace.Gallery.open(path) as gallery:
        tokens = gallery.tokens.list()
    if as_json:
        return print_json({"tokens": [each.to_dict() for each in tokens]})
    rows = []
    for each in tokens:
        last_used = local_time(each.last_used) if each.last_used else "never"
        rows.append([each.name, each.role, local_time(each.added), last_used])
    print_table(["Name", "Role", "Added", "Last used"], rows, text=4)


@token.command()
@options.gallery
@click.argument("name")
@options.as_json
def revoke(path: str, name: str, as_json: bool) -> None:
    """Erase a token. Every service refuses it at once."""
    with facespace.Gallery.open(path) as gallery:
        gallery.tokens.revoke(name)
    if as_json:
        print_json({"revoked": name})
    else:
        say(f"Revoked {name}.")


@click.command()
@options.gallery
@click.option("--keep", metavar="30d|off", help="Keep events for so long. With off, erase all.")
@click.option("--since", metavar="7d|DATE", help="Show only the events since then.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV instead.")
@options.as_json
def log(path: str, keep: str | None, since: str | None, as_csv: bool, as_json: bool) -> None:
    """Show who came to which door, or say for how long that is kept.

    There is no history until --keep starts one. Then `serve` adds its verdicts, and `watch` the
    arrivals and departures at cameras. It holds no picture.

    \b
    Examples:
      facespace log office.gallery --keep 30d
      facespace log office.gallery --since 7d --csv
    """
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    is_shown = keep is None or since is not None or as_csv or as_json
    with facespace.Gallery.open(path) as gallery:
        if keep is not None:
            gallery.history.keep(keep)
        events = gallery.history.events(since) if is_shown else []
        length = gallery.history.kept_for
    kept_for = in_words(length) if length else None
    if as_json:
        return print_json({"kept_for": kept_for, "events": [each.to_dict() for each in events]})
    if as_csv:
        write_rows(sys.stdout, event_table(events), "\n")
    elif events:
        liveness = {None: "not checked", True: "passed", False: "failed"}
        rows = (
            [str(shown(each.time)), each.source, each.name or "-", each.event, liveness[each.live]]
            for each in events
        )
        print_table(["Time", "Door", "Name", "Outcome", "Liveness"], rows, text=5)
    elif is_shown and kept_for:
        say("There are no events to show.", err=True)
    if kept_for:
        say(f"Events are kept for {kept_for}.", err=True)
    else:
        say("No history is kept. To start one, give --keep 30d.", err=True)
