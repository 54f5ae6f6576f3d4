"""The output formats, one a file, and how to recognise a file that one of them wrote.

This file imports only the standard library, because workers load it too.
"""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

_JSON_FIELDS = {"schema", "exit_code", "environment", "cases"}
# It matches from the first heading to the last section, so a document into which a summary was pasted does not match.
_MARKDOWN = re.compile(rb"## (PASS|BLOCKED|Verified)\b.*\n### Measured on\n(\n- [^\n]*)+\n", re.DOTALL)


def is_report(path: Path) -> bool:
    """Return whether a file holds a JSON, JUnit or Markdown report of any release of spectrobench, and nothing else."""
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return _is_json_report(content) or _is_junit_report(content) or bool(_MARKDOWN.fullmatch(content))


def _is_json_report(content: bytes) -> bool:
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError):
        return False
    return isinstance(parsed, dict) and parsed.keys() >= _JSON_FIELDS


def _is_junit_report(content: bytes) -> bool:
    try:
        suites = ElementTree.fromstring(content).findall("testsuite")
    except (ElementTree.ParseError, LookupError, ValueError):  # the last two for an encoding that it cannot read
        return False
    return len(suites) == 1 and suites[0].find("testcase[@classname='spectrobench']") is not None
