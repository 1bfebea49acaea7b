"""The command line: parse, call, print. Commands import what they need when they run."""

import atexit
import gc
import io
import os
import sys
from typing import Any

import click

from facespace.cli import (
    demo,
    doors,
    explore,
    inspect,
    people,
    reproduce,
    research,
    serve,
    training,
    upkeep,
    watching,
)
from facespace.cli.output import complain, progress_bars
from facespace.cli.unused import refuse_repeats
from facespace.errors import EXIT_ERROR, EXIT_INTERRUPTED, FacespaceError, without_passwords
from facespace.version import __version__


class _Commands(click.Group):
    """Turns every failure into one message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if name and command and not ctx.resilient_parsing:
            refuse_repeats(ctx, name, command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with progress_bars():
                return super().invoke(ctx)
        except FacespaceError as error:
            complain(str(error))
        except click.UsageError as error:
            raise click.UsageError(without_passwords(error.format_message()), error.ctx) from None
        except MemoryError:
            complain("There is not enough memory for this. Try fewer images or components.")
        except BrokenPipeError:  # click would exit with 1, which means a rejected claim
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(EXIT_INTERRUPTED)
        ctx.exit(EXIT_ERROR)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="facespace")
def cli() -> None:
    """Face recognition and authentication by Independent Component Analysis.

    Exit status: 0 done or accepted, 1 rejected or different people, 2 could not do or decide.

    \b
    Examples:
      facespace demo
      facespace evaluate photos/ --out report/
    """


for _command in (
    *(demo.demo, research.evaluate, research.sweep, reproduce.reproduce),
    *(explore.explore, research.metrics, research.methods),
    *(training.train, training.calibrate, people.enroll, people.verify, people.identify),
    *(people.compare, watching.watch),
    *(upkeep.list_people, upkeep.rename, upkeep.remove),
    *(upkeep.backup, upkeep.restore, upkeep.migrate, upkeep.encrypt),
    *(inspect.inspect, serve.serve, doors.token, doors.log),
):
    cli.add_command(_command)


def main() -> None:
    # A name that the console cannot show must not turn an accepted claim into an error.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A short command spends a fifth of its time looking for garbage among the modules that it has
    # loaded, and most of that as it exits. So Python looks less often, and not at the end.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        cli(prog_name="facespace")
    except SystemExit as exit:
        if exit.code == EXIT_INTERRUPTED:  # drafts are gone by now; don't wait for busy threads
            os._exit(EXIT_INTERRUPTED)
        raise
    except Exception as bug:  # Python's own status, 1, would read as a rejected claim
        sys.excepthook(type(bug), bug, bug.__traceback__)
        sys.exit(EXIT_ERROR)
