"""Asking one question of a trial, and making one `Check` of its answers."""

import importlib
from dataclasses import replace

from spectrobench.errors import Malformed, Unsupported, declaration
from spectrobench.results import Check, worst
from spectrobench.suite.checks import CHECKS, CheckDefinition, Tier
from spectrobench.worker import checks
from spectrobench.worker.checks.blame import stops_the_case
from spectrobench.worker.checks.failure_data import raised
from spectrobench.worker.checks.trial import Trial

# Imported now, by the fork server, so that no worker has to.
_ANSWERS = {name: getattr(importlib.import_module(f"{checks.__name__}.{name}"), name) for name in CHECKS}


def ask(question: CheckDefinition, trial: Trial, *arguments: object) -> Check | None:
    """None if it has nothing to ask of this case."""
    found: list[Check] = []
    try:
        for reason in filter(None, map(trial.lacks, question.needs)):
            raise Unsupported(reason)
        found.extend(_ANSWERS[question.name](trial, *arguments))
    except Malformed as error:
        found.append(Check("fail", probe=str(error), kind="malformed"))
    except Unsupported as error:
        found.append(Check("unsupported", detail=str(error)))
    except Exception as error:
        if question.tier in (Tier.CORE, Tier.TIMED) or stops_the_case(error):
            raise
        failure = raised(error, detail=declaration(question.hint) or "its further probes did not run")
        found.append(replace(failure, missing_feature=question.hint))
    return worst(question.name, found) if found else None
