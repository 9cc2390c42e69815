"""Prepares the source's docstrings for the API reference; mkdocs.yml names this extension."""

import re
from ast import literal_eval
from itertools import groupby
from pkgutil import resolve_name

import griffe

from napari_spi.options import describe, find_option

# What follows "name : ", or stands alone under Returns, is prose: the signature has the type.
_PROSE_AS_TYPE = re.compile(r"^([\w*][\w*, .]*) : (?=\S)", re.MULTILINE)
_BARE_RETURN = re.compile(r"(?<=^Returns\n-------\n)(?=\S.*(\n\n|\Z))", re.MULTILINE)
_OPTIONAL_AXES = re.compile(r"\] \[")  # as in "[frames,] [bands,]", which is a link in Markdown


class Docstrings(griffe.Extension):
    def on_attribute_instance(self, *, attr, **_):
        """Show a field that is declared with `option` by its default and its help."""
        call = attr.value
        if isinstance(call, griffe.ExprCall) and str(call.function) == "option":
            attr.value = call.arguments[0]
            attr.docstring = griffe.Docstring(_help(attr, call.arguments[1]), parent=attr)

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            text, *examples = obj.docstring.value.partition("Examples\n---")
            text = _BARE_RETURN.sub(":\n    ", _PROSE_AS_TYPE.sub(r"\1\n    ", text))
            obj.docstring.value = "".join([_OPTIONAL_AXES.sub(r"] \\[", text), *examples])

    def on_object(self, *, obj, **_):
        """Show parameters that share a description as one entry, and not with the first's type."""
        for section in obj.docstring.parsed if obj.docstring else ():
            if section.kind is griffe.DocstringSectionKind.parameters:
                shared = groupby(section.value, lambda entry: entry.description)
                section.value = [_joined(*entries) for _, entries in shared]


def _help(attr, written):
    """Return a literal help as it stands; one that is put together needs its class imported."""
    if isinstance(written, str):
        return literal_eval(written)
    return find_option(attr.name, describe(resolve_name(attr.parent.path))).help


def _joined(first, *others):
    if not others:
        return first
    names = ", ".join(entry.name for entry in (first, *others))
    return griffe.DocstringParameter(names, description=first.description)
