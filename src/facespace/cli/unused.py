"""Refusing the options that a command would otherwise drop in silence."""

from collections import Counter

import click
from click.core import ParameterSource


def refuse_repeats(
    parent: click.Context, name: str, command: click.Command, args: list[str]
) -> None:
    """Refuse an option that takes one value and is given twice. click would keep only the last."""
    ctx = click.Context(command, parent, info_name=name, resilient_parsing=True)
    _, rest, given = command.make_parser(ctx).parse_args(list(args))
    # A flag says nothing new the second time, unless another flag sets the same thing.
    flags = {each for each in given if isinstance(each, click.Option) and each.is_flag}
    single = [
        each
        for each in given
        if isinstance(each, click.Option) and not each.multiple and each not in flags
    ]
    counts = Counter(each.name for each in (*single, *flags))
    for destination in (key for key, count in counts.items() if count > 1):
        spellings = sorted({each.opts[0] for each in given if each.name == destination})
        if len(spellings) > 1:
            raise click.UsageError(f"Give {' or '.join(spellings)}, not both.", ctx)
        raise click.UsageError(f"{spellings[0]} takes one value, and was given several times.", ctx)
    if isinstance(command, click.Group) and rest and (inner := command.get_command(ctx, rest[0])):
        refuse_repeats(ctx, rest[0], inner, rest[1:])


def refuse_idle(spellings: str, when: str) -> None:
    """Refuse any of these options if it was typed. `when` says why it would do nothing."""
    ctx = click.get_current_context()
    for option in ctx.command.params:
        is_typed = ctx.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if is_typed and option.opts[0] in spellings.split():
            raise click.UsageError(f"{option.opts[0]} has no effect {when}.")
