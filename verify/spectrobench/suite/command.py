"""The text of a `command`: its words, its placeholders and its parameters.

The text is split into words first, as a shell would split it. Values are then put into the words in one pass, so a
value can become neither another argument nor a placeholder.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from spectrobench.suite.case import Case
from spectrobench.suite.values import VARIABLE, BadValue

# Each placeholder stands for a temporary file of the same name.
INPUTS = ("input.wav", "input.raw", "input.npy")
OUTPUTS = ("output.raw", "output.npy")

# `$$`, `$name`, `${name}`, or a name in braces. Any other dollar sign or brace is plain text.
_FIELD = re.compile(rf"\$\$|{VARIABLE}|\$?\{{[A-Za-z_][\w.]*\}}")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_SHELL_OPERATOR = re.compile(r"[|&;<>]+|\$?[()]|`")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def words(text: str) -> list[str]:
    """Split the text into the program and its arguments. Raise ValueError if a quote is left open."""
    return shlex.split(text.replace("\\\n", ""))


def placeholders(text: str) -> list[str]:
    """Return the names that the text has in braces, each once."""
    return [field[1:-1] for field in _fields(text) if field.startswith("{")]


def arguments(case: Case, paths: Mapping[str, str]) -> list[str]:
    """Return the program and its arguments, given the path that each placeholder stands for."""
    variables = _variables(case)

    def value(match: re.Match[str]) -> str:
        field = match[0]
        if field == "$$":
            return "$"
        if field.startswith("$"):
            return _as_text(variables[field.strip("${}")])
        return paths[field[1:-1]]

    return [_FIELD.sub(value, word) for word in words(case.implementation.source)]


def _fields(text: str) -> list[str]:
    return list(dict.fromkeys(field for word in words(text) for field in _FIELD.findall(word)))


def _variables(case: Case) -> dict[str, Any]:
    """Return what each `$name` stands for."""
    known = {"sample_rate": case.sample_rate, "threads": case.threads} | case.definition.variables(case.keywords)
    return {name: value for name, value in known.items() if not name.startswith("_")}


def _as_text(value: Any) -> str:
    """Write a value in the way that most languages parse. A whole number has no decimal point."""
    if isinstance(value, list | tuple):
        return ",".join(map(_as_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value)


def check(case: Case) -> None:
    """Raise `BadValue`, with a location relative to the benchmark, if the case's command cannot be run."""
    for problems in (_problems_of_the_transform, _problems_of_syntax, _problems_of_fields):
        if problem := next(problems(case), None):
            raise BadValue(("implementations", case.implementation.name, "command"), problem)


def _problems_of_the_transform(case: Case) -> Iterator[str]:
    one_clip = "a command gets one clip of audio"
    if case.definition.network:
        yield f"{one_clip}, and a training step needs a gradient. Check the front end alone."
    if case.transform.has_target:
        yield f"{one_clip}, and a loss needs a batch and its target. Check the loss's front end alone."
    if case.transform.input.is_framed:
        yield f"{one_clip}, and an inverse takes a spectrum. Wrap the program in a `function`."
    if case.ragged:
        yield f"{one_clip}, so it sees no ragged batch. Remove `lengths` from the input."
    if case.has_coupled_clips:
        yield f"{one_clip}, and cannot take a peak over the batch. Take it over the clip."


def _problems_of_syntax(case: Case) -> Iterator[str]:
    text = case.implementation.source
    try:
        program = next(iter(words(text)), "")
    except ValueError:
        yield "a quote is never closed, or the text ends in a backslash. Close or remove it."
        return
    if "\0" in text:
        yield "no argument can hold a NUL character. Remove it."
    if operator := _SHELL_OPERATOR.search(_QUOTED.sub(" ", text)):
        yield (
            f'no shell runs the command, so "{operator[0]}" would reach the program as text. '
            "Quote it if that is meant, or put the shell code in a script and name that."
        )
    if _ASSIGNMENT.match(program):
        yield f'no shell runs the command, so "{program}" sets no variable. Start the command with `env`.'
    if not program or any(field.startswith("{") for field in _FIELD.findall(program)):
        yield "it must start with a program, as in `./features {input.wav} {output.raw}`."


def _problems_of_fields(case: Case) -> Iterator[str]:
    text = case.implementation.source
    variables = _variables(case)
    names = placeholders(text)
    for name in names:
        if name in variables:
            yield f"{{{name}}} is not a placeholder. Write a parameter as ${name}."
        if name not in INPUTS + OUTPUTS:
            yield f"{{{name}}} is not a placeholder. Use one of: {_in_braces(INPUTS + OUTPUTS)}."
    if not set(names) & set(INPUTS):
        yield f"it does not say where the program reads the clip. Add one of: {_in_braces(INPUTS)}."
    if len(set(names) & set(OUTPUTS)) != 1:
        yield f"it must say where the program writes the features, with exactly one of: {_in_braces(OUTPUTS)}."

    for field in _fields(text):
        name = field.strip("${}")
        if field == "$$" or not field.startswith("$"):
            continue
        if name not in variables:
            known = ", ".join(variables)
            yield f"{field} is not in params. Add it there, write $$ for a dollar sign, or use one of: {known}."
        elif variables[name] is None:
            yield f"{field} has no value. Give it one under params, or remove it."
        elif isinstance(variables[name], dict) or "\0" in _as_text(variables[name]):
            yield f"the value of {field} cannot be an argument. Use a number, a word or a list of them."


def _in_braces(names: tuple[str, ...]) -> str:
    return ", ".join(f"{{{name}}}" for name in names)
