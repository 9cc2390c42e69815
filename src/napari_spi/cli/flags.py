"""Command-line flags derived from declared options, those of every method included."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from napari_spi.errors import SpiError
from napari_spi.methods.base import Method, Options
from napari_spi.methods.registry import get_method, method_names, options_of
from napari_spi.options import SIDES, Option, describe, parse_value

DOUBTFUL = 3  # the exit status when a result was written, but may be wrong
PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
output_option = partial(click.option, "-o", "--output")
_COLUMNS = f"{__name__}.columns"
_LONGEST_METAVAR = 20
_ALSO_CALLED = {"--variable": ["--sheet"]}
_UNSTATED_DEFAULTS = ("off", "none", "not given", "default")


format_option = click.option(
    "--format", "suffix", metavar="EXT", help="File type in a folder.  [default: spi]"
)


def echo_doubts(doubts: Collection[str]) -> int:
    """Print each as an error, and return the exit status."""
    for doubt in doubts:
        click.echo(f"Doubt: {doubt}", err=True)
    return DOUBTFUL if doubts else 0


def folder_suffix(output: str, suffix: str | None) -> str | None:
    """Return the file type in a folder, which a final slash makes of any name."""
    return suffix or ("spi" if output.endswith(("/", os.sep)) else None)


class Flag(click.Option):
    """A flag that a `SectionedCommand` lists under the heading `section`."""

    def __init__(self, names: list[str], section: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.section = section


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for one in self.get_params(ctx):
            if isinstance(one, click.Option) and (record := one.get_help_record(ctx)):
                sections[getattr(one, "section", "Options")].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)


def flag(option: Option, section: str = "Options") -> Flag:
    """Return the flag for one option: `learning_rate` becomes `--learning-rate`.

    It reads a value as `NAME=VALUE` does: in any letter case, with a decimal comma, or "none".
    """
    default = default_text(option)
    note = "" if default in _UNSTATED_DEFAULTS else f"default: {default}"

    def parse(ctx: click.Context, _flag: click.Parameter, value: Any) -> Any:
        named = {one.name for one in ctx.command.params}
        if "columns" in named and option.name == "size" and (sides := SIDES.fullmatch(value or "")):
            value, ctx.meta[_COLUMNS] = sides.groups()
        elif option.name == "columns" and _COLUMNS in ctx.meta:
            if value not in (None, ctx.meta[_COLUMNS]):
                raise SpiError("The size gives the columns already; leave out --columns.")
            value = ctx.meta[_COLUMNS]
        return option.default if value is None else parse_value(option, str(value))

    switch = option.type is bool and not option.optional
    first = option.name == "size"  # since it may hold the columns too
    return _raw_flag(option, section, note, switch=switch, callback=parse, is_eager=first)


def _raw_flag(option: Option, section: str, note: str, *, switch: bool, **settings: Any) -> Flag:
    """Return a flag that holds what was typed, or None. `note` ends its help, in brackets."""
    name, text = _dashed(option.name), option.help
    choices = ["yes", "no"] if option.type is bool else [*map(str, option.choices)]
    metavar = "|".join(choices)
    if not 0 < len(metavar) <= _LONGEST_METAVAR:
        metavar = "NUMBER" if option.type is not str else "NAME" if choices else "TEXT"
        if not all(choice in text for choice in choices):
            text += f" One of {', '.join(choices)}."
    names = [f"{name}/--no-{name[2:]}" if switch else name, *_ALSO_CALLED.get(name, ())]
    text += f"  [{note}]" if note else ""
    return Flag(names, section, default=None, metavar=metavar, help=text, **settings)


def default_text(option: Option) -> str:
    if isinstance(option.default, bool):
        return "on" if option.default else "off"
    return option.unset if option.default is None else str(option.default).removesuffix(".0")


def given(ctx: click.Context, options: Iterable[Option]) -> dict[str, Any]:
    """Return only the options that the user typed, so that presets can fill in the rest."""
    return {
        option.name: ctx.params[option.name]
        for option in options
        if ctx.get_parameter_source(option.name) is ParameterSource.COMMANDLINE
        or (option.name == "columns" and _COLUMNS in ctx.meta)
    }


class MethodsCommand(SectionedCommand):
    """Ends its help with the methods."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Methods"):
            formatter.write_dl([(method.name, method.summary) for method in _methods()])


class MethodFlagsCommand(MethodsCommand):
    """Gains the methods' flags when one may have been typed, since they take loading them all."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = {name for one in self.params for name in (*one.opts, *one.secondary_opts)}
        if any(word.startswith("-") and word.partition("=")[0] not in known for word in args):
            self.params += _method_flags({"--help", *known})
        return super().parse_args(ctx, args)


def given_options(ctx: click.Context, method: str) -> dict[str, Any]:
    """Return the options that were typed as flags, now that their method is known."""
    own, values = {option.name: option for option in options_of(method)}, {}
    for name, text in ctx.meta.get(__name__, {}).items():
        if name not in own:
            owners = [one.name for one in _methods() if hasattr(one.options, name)]
            raise SpiError(
                f"The method {method} has no option {_dashed(name)}; "
                f"it belongs to {', '.join(owners)}."
            )
        values[name] = parse_value(own[name], text)
    return values


def _methods() -> Iterator[Method]:
    for name in method_names():
        with suppress(SpiError):  # a broken package fails only when its method is chosen
            yield get_method(name)


def _method_flags(taken: Collection[str]) -> list[Flag]:
    """Return the flags, the widely shared first. Those that are `taken` are left to `--set`."""
    declared: dict[str, dict[str, Option]] = defaultdict(dict)
    for method in _methods():
        for option in describe(method.options):
            if _dashed(option.name) not in taken:
                declared[option.name][method.name] = option
    return [*map(_flag, sorted(declared.values(), key=len, reverse=True))]


def _flag(by_method: dict[str, Option]) -> Flag:
    (method, first), *others = by_method.items()
    section, note, text = f"Options of {method}", f"default: {default_text(first)}", first.help
    if hasattr(Options, first.name):
        section = "Options of every method"
    elif others:
        section, note, text = "Options of several methods", "", _shared_help(by_method)
    choices = dict.fromkeys(choice for one in by_method.values() for choice in one.choices)
    switch = all(one.type is bool for one in by_method.values())
    merged = replace(first, help=text, choices=tuple(choices))
    return _raw_flag(merged, section, note, switch=switch, callback=_keep, expose_value=False)


def _shared_help(by_method: dict[str, Option]) -> str:
    """Return each meaning of one name, with the methods that give it and their defaults."""
    defaults = defaultdict(list)
    for method, option in by_method.items():
        defaults[option.help].append(f"{method}: {default_text(option)}")
    return "  ".join(f"{text} [{'; '.join(listed)}]" for text, listed in defaults.items())


def _keep(ctx: click.Context, flag: click.Parameter, value: Any) -> None:
    """Keep a value as typed, since methods may declare one name differently."""
    if value is not None:
        ctx.meta.setdefault(__name__, {})[flag.name] = str(value)


def _dashed(name: str) -> str:
    return f"--{name.replace('_', '-')}"
