"""An outsider's text that GitHub Actions would paste into a script."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from holdwire.repo.checks.source import SourceFile
from holdwire.repo.diagnostic import Diagnostic

_EXPRESSION = re.compile(r"\$\{\{((?:[^$}]|\}(?!\})){1,1000}+)\}\}")
_OUTSIDE = re.compile(
    r"\bgithub\.head_ref\b"
    r"|\bgithub\.event\.[\w.*]*\b(?:title|body|message|page_name|display_title|head_branch|head\.ref|head\.label"
    r"|head\.repo\.(?:default_branch|description|homepage)|(?:author|committer)\.(?:name|email))\b"
    r"|(?<=toJSON\()github(?:\.event(?:\.(?:issue|comment|review|pull_request|commits|head_commit))?)?(?=\))",
    re.I,
)
_INDEX = re.compile(r"\[ *'?([\w*-]+)'? *\]")
# These yield only true or false.
_TEST = re.compile(
    r"\b(?:contains|startsWith|endsWith)\([^()]*\)|![\w.*]+|(?<![\w.*])[\w.*]++ *[=!]= *[\w.*]*|== *[\w.*]+",
    re.I,
)


def check(source: SourceFile) -> Iterator[Diagnostic]:
    if source.kind != "workflow" and source.path.rpartition("/")[2] not in ("action.yml", "action.yaml"):
        return
    text = source.data.decode("latin-1")  # so that offsets are those of the bytes
    if not any(_outsiders(match[1]) for match in _EXPRESSION.finditer(text)):
        return
    for start, end in _scripts(re.sub("[\x80-\xff]", "_", text)):
        for match in _EXPRESSION.finditer(text, start, end):
            if value := _outsiders(match[1]):
                setting = 'env: {VALUE: "${{ ' + match[1].strip() + ' }}"}'
                yield source.report(
                    *match.span(), "workflow.injection",
                    f"`{value}` is chosen by an outsider, and becomes part of the script",
                    f'give the step `{setting}`, and write "$VALUE" in the script',
                )  # fmt: skip


def _outsiders(expression: str) -> str:
    """The first of an outsider's values that an expression may yield."""
    if "github" not in expression.lower():
        return ""
    bare = re.sub("'[^']*'", "", _INDEX.sub(r".\1", expression))
    return match[0] if (match := _OUTSIDE.search(_TEST.sub("", bare))) else ""


def _scripts(text: str) -> Iterator[tuple[int, int]]:
    """Where the values of `run` and `script` are. From a fault in the YAML on, anything may be one."""
    key, is_value, reached = "", False, 0
    tokens: Iterator[Any] = yaml.scan(text, yaml.SafeLoader)  # its stubs say that a token may have no place
    try:
        for token in tokens:
            start, reached = token.start_mark.index, token.end_mark.index
            if isinstance(token, yaml.ScalarToken):
                if is_value and key in ("run", "script"):
                    yield start, reached
                key, is_value = token.value, False
            elif not isinstance(token, (yaml.AnchorToken, yaml.TagToken)):
                is_value = isinstance(token, yaml.ValueToken)
    except yaml.YAMLError:
        yield reached, len(text)
