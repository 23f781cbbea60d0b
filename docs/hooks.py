"""MkDocs hooks. Formulas become MathML, which browsers draw with no script, and doctests code."""

import re

from latex2mathml.converter import convert
from markdown import Extension
from markdown.preprocessors import Preprocessor
from mkdocs.exceptions import PluginError
from mkdocs.plugins import event_priority

FORMULA = re.compile(r"^```math\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DOCTEST = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)


class FenceDoctests(Extension, Preprocessor):
    """In a docstring, Markdown would take `>>>` for a quotation."""

    def extendMarkdown(self, md):
        md.preprocessors.register(self, "doctests", 40)  # before fences are read

    def run(self, lines):
        text = "\n".join(lines)
        return lines if "```" in text else DOCTEST.sub("```pycon\n\\g<0>\n```", text).split("\n")


@event_priority(100)  # before mkdocstrings copies the extensions
def on_config(config):
    config.markdown_extensions.append(FenceDoctests())


def on_page_markdown(markdown, page, **_):
    def render(match):
        mathml = convert(match[1], display="block")
        if unknown := re.search(r"\\\w+", mathml):
            raise PluginError(f"{page.file.src_uri}: a formula has the unknown {unknown[0]}.")
        return f"<div>{mathml}</div>"

    return FORMULA.sub(render, markdown)
