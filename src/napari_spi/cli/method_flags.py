"""One flag for each option of any method, checked once the method is known."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import click

from napari_spi.errors import SpiError
from napari_spi.methods.base import Options
from napari_spi.methods.registry import method_names
from napari_spi.options import Option, describe
from napari_spi.workflows.typed import options_of, parse_value


class MethodFlag(click.Option):
    """Keeps its value as typed, since methods may declare one name differently."""


def method_flags(taken: Collection[str | None]) -> list[MethodFlag]:
    """Return the flags, except for names that are `taken`; those are left to `--set`."""
    declared: dict[str, dict[str, Option]] = defaultdict(dict)
    for name in method_names():
        with suppress(SpiError):  # a broken package fails only when its method is chosen
            for option in options_of(name):
                declared[option.name][name] = option
    return [_flag(name, by_method) for name, by_method in declared.items() if name not in taken]


def given_options(ctx: click.Context, method: str) -> dict[str, Any]:
    """Return the options that were typed as flags."""
    own, values = {option.name: option for option in options_of(method)}, {}
    for flag in ctx.command.params:
        if isinstance(flag, MethodFlag) and (value := ctx.params[str(flag.name)]) is not None:
            if flag.name not in own:
                raise SpiError(f"The method {method} has no option {flag.opts[0]}.")
            values[flag.name] = parse_value(own[flag.name], str(value))
    return values


def _flag(name: str, by_method: dict[str, Option]) -> MethodFlag:
    first, dashed = next(iter(by_method.values())), name.replace("_", "-")
    if any(name == common.name for common in describe(Options)):
        text = f"{first.help}  [default: {_default(first)}]"
    else:
        defaults = "; ".join(f"{method}: {_default(one)}" for method, one in by_method.items())
        text = f"{first.help}  [{defaults}]"
    if all(option.type is bool for option in by_method.values()):
        return MethodFlag([f"--{dashed}/--no-{dashed}"], default=None, help=text)
    choices = dict.fromkeys(str(choice) for one in by_method.values() for choice in one.choices)
    metavar = f"[{'|'.join(choices)}]" if choices else "TEXT" if first.type is str else "NUMBER"
    return MethodFlag([f"--{dashed}"], metavar=metavar, help=text)


def _default(option: Option) -> Any:
    return option.unset if option.default is None else option.default
