"""The command line: parse, call, print. Commands import what they need when they run."""

import atexit
import gc
import io
import os
import sys
from itertools import chain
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

_BY_TASK: dict[str, list[click.Command]] = {
    "Try it": [demo.demo],
    "Recognise your people": [people.enroll, people.verify, people.identify, people.compare],
    "Keep a gallery": [
        *(upkeep.list_people, upkeep.rename, upkeep.remove, upkeep.backup, upkeep.restore),
        *(upkeep.encrypt, upkeep.migrate),
    ],
    "Run a door": [serve.serve, watching.watch, doors.token, doors.log],
    "Make a model of your own": [inspect.inspect, training.train, training.calibrate],
    "Compare methods": [research.evaluate, research.sweep, research.metrics, research.methods],
    "Study the papers": [reproduce.reproduce, explore.explore],
}


class _Commands(click.Group):
    """Turns every failure into one message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        room = formatter.width - 6 - max(map(len, self.commands))
        for task, commands in _BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(str(each.name), each.get_short_help_str(room)) for each in commands]
                )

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
      facespace enroll home.gallery Ada ada.jpg
      facespace evaluate photos/ --out report/
    """


for _command in chain.from_iterable(_BY_TASK.values()):
    cli.add_command(_command)


def main() -> None:
    # A name that the console cannot show must not turn an accepted claim into an error.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A short command spends a fifth of its time looking for garbage among the modules that it has
    # loaded, and most of that as it exits. So Python looks less often, and not at the end.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Pydantic would search every installed package for plugins, and no command uses one.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        cli(prog_name="facespace")
    except SystemExit as exit:
        if exit.code == EXIT_INTERRUPTED:  # drafts are gone by now; don't wait for busy threads
            os._exit(EXIT_INTERRUPTED)
        raise
    except Exception as bug:  # Python's own status, 1, would read as a rejected claim
        sys.excepthook(type(bug), bug, bug.__traceback__)
        sys.exit(EXIT_ERROR)
