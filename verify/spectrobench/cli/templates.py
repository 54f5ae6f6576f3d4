"""The text files that commands fill in."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from spectrobench.diagnosis.spelling import flow

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("scaffold")), trim_blocks=True, keep_trailing_newline=True
)
_TEMPLATES.filters |= {"flow": flow, "repr": repr}


def filled(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.jinja").render(values)
