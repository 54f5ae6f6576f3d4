"""Telling a report that spectrobench wrote, in this release or an earlier one, from a file of the user's."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

JSON_FIELDS = {"schema", "exit_code", "environment", "cases"}
# Its first heading and its last section, so that a document into which a summary was pasted does not match.
MARKDOWN = re.compile(rb"## (PASS|BLOCKED|Verified)\b.*\n### Measured on\n(\n- [^\n]*)+\n", re.DOTALL)


def is_report(path: Path) -> bool:
    """Return whether a file holds a JSON, JUnit or Markdown report and nothing else."""
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return _is_json_report(content) or _is_junit_report(content) or bool(MARKDOWN.fullmatch(content))


def _is_json_report(content: bytes) -> bool:
    try:
        found = json.loads(content)
    except (ValueError, RecursionError):
        return False
    return isinstance(found, dict) and found.keys() >= JSON_FIELDS


def _is_junit_report(content: bytes) -> bool:
    try:
        suites = ElementTree.fromstring(content).findall("testsuite")
    except (ElementTree.ParseError, LookupError, ValueError):  # the last two for an encoding that it cannot read
        return False
    return len(suites) == 1 and suites[0].find("testcase[@classname='spectrobench']") is not None
