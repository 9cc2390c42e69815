"""Command-line flags derived from declared options."""

from collections.abc import Iterable
from typing import Any

import click
from click.core import ParameterSource

from napari_spi.options import Option


def flag(option: Option) -> click.Option:
    """Return the flag for one option: `learning_rate` becomes `--learning-rate`."""
    name = option.name.replace("_", "-")
    if option.type is bool and not option.optional:
        shown: dict[str, Any] = {"default": option.default, "show_default": True}
        return click.Option([f"--{name}/--no-{name}"], help=option.help, **shown)
    return click.Option(
        [f"--{name}"],
        type=click.Choice(option.choices) if option.choices else option.type,
        default=option.default,
        show_default=option.unset if option.default is None else True,
        help=option.help,
    )


def given(ctx: click.Context, options: Iterable[Option]) -> dict[str, Any]:
    """Return only the options that the user typed, so that presets can fill in the rest."""
    return {
        option.name: ctx.params[option.name]
        for option in options
        if ctx.get_parameter_source(option.name) is ParameterSource.COMMANDLINE
    }
