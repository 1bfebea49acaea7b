"""Commands that manage the doors."""

import click

import facespace
from facespace.cli import options
from facespace.cli.output import local_time, print_json, print_table, say
from facespace.roles import ROLES
lazy from facespace.names import door_name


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
