"""Filling in the templates of `scaffold/`, from which commands write text files."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from spectrobench.diagnosis.suite_text import inline_yaml

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("scaffold")), trim_blocks=True, keep_trailing_newline=True
)
_TEMPLATES.filters |= {"inline_yaml": inline_yaml, "repr": repr}


def filled(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.jinja").render(values)
