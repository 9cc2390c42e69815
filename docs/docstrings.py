"""Prepares the source's docstrings for the API reference; mkdocs.yml names this extension."""

import re

import griffe

# What follows "name : ", or stands alone under Returns, is prose: the signature has the type.
_PROSE_AS_TYPE = re.compile(r"^([\w*][\w*, .]*) : (?=\S)", re.MULTILINE)
_BARE_RETURN = re.compile(r"(?<=^Returns\n-------\n)(?=\S.*(\n\n|\Z))", re.MULTILINE)
_OPTIONAL_AXES = re.compile(r"\] \[")  # as in "[frames,] [bands,]", which is a link in Markdown


class Docstrings(griffe.Extension):
    def on_attribute_instance(self, *, attr, **_):
        """Show a field that is declared with `option` by its default and its help."""
        call = attr.value
        if isinstance(call, griffe.ExprCall) and str(call.function) == "option":
            attr.value, help_text, *_ = call.arguments
            attr.docstring = griffe.Docstring(str(help_text).strip("'\""), parent=attr)

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            text, *examples = obj.docstring.value.partition("Examples\n---")
            text = _BARE_RETURN.sub(":\n    ", _PROSE_AS_TYPE.sub(r"\1\n    ", text))
            obj.docstring.value = "".join([_OPTIONAL_AXES.sub(r"] \\[", text), *examples])
