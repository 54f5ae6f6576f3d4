"""Rules of the source that neither ruff nor import-linter can hold."""

import ast
import inspect
import re

import pytest
from asv import runner
from asv.commands.publish import Publish
from asv.graph import Graph
from asv.plugins import regressions
from asv.plugins.regressions import Regressions

from helpers import ROOT
from spectrobench.suite.checks import CHECKS
from spectrobench.suite.modes import MODES
from spectrobench.timing import plugin
from spectrobench.transforms.named import NAMED

PACKAGE = ROOT / "verify/spectrobench"
FILES = [*PACKAGE.rglob("*.py"), *(ROOT / "benchmarks").glob("*.py")]

# The parameters of asv's functions that the plugin replaces or leans on.
SIGNATURES = {
    "Run.run": (
        "conf range_spec steps date_period bench attribute parallel show_stderr quick profile "
        "env_spec set_commit_hash dry_run machine _machine_file skip_successful skip_failed "
        "skip_existing_commits record_samples append_samples pull interleave_rounds launch_method "
        "durations _returns"
    ),
    "Find.run": (
        "conf range_spec bench invert show_stderr parallel machine env_spec _machine_file launch_method skip_save"
    ),
    "Benchmarks.discover": ("conf repo environments commit_hash regex check"),
    "run_benchmarks": (
        "benchmarks env results show_stderr quick profile extra_params record_samples "
        "append_samples run_rounds launch_method"
    ),
    "Results.load": ("path machine_name"),
    "write_json": ("path data api_version compact"),
    "unroll_result": ("benchmark_name params values"),
    "Publish.run": ("conf range_spec pull"),
    "Graph.get_data": ("self"),
    "Graph.detect_steps": ("self pool"),
    "Regressions.publish": ("conf repo benchmarks graphs revisions"),
    "Publish.iter_results": ("conf repo range_spec"),
    "iter_results": ("results"),
    "Spawner.run": ("self name params_str profile_path result_file_name timeout cwd"),
}
SEAMS = (
    Regressions.publish,
    Graph.get_data,
    Graph.detect_steps,
    Publish.iter_results,
    regressions.iter_results,
    runner.Spawner.run,
)


def nodes(skip=()):
    for path in FILES:
        if path not in [PACKAGE / name for name in skip]:
            yield from (
                (f"{path.name}:{getattr(node, 'lineno', 0)}", node) for node in ast.walk(ast.parse(path.read_text()))
            )


def test_asvs_signatures_are_those_that_the_plugin_was_written_for():
    replaced = [getattr(owner, name) for owners, name, _ in plugin.REPLACEMENTS for owner in owners]
    found = {
        function.__qualname__: " ".join(inspect.signature(function).parameters) for function in (*replaced, *SEAMS)
    }
    assert found == SIGNATURES, "asv has changed a function that timing/ depends on. Reread both, then pin it anew."


def test_plugin_replaces_eight_functions_at_most_and_gives_each_reason():
    assert len(plugin.REPLACEMENTS) <= 8
    assert all(wrapper.__doc__ for _, _, wrapper in plugin.REPLACEMENTS)


@pytest.mark.parametrize(("names", "home"), [(MODES, "suite/modes.py"), (NAMED, "transforms/named.py")])
def test_a_mode_or_transform_is_named_only_where_it_is_defined(names, home):
    literal = re.compile(rf"/?({'|'.join(names)})")
    texts = [(place, node.value) for place, node in nodes([home]) if isinstance(node, ast.Constant)]
    assert [place for place, text in texts if literal.fullmatch(str(text))] == []
    scripts = [path.read_text() for path in PACKAGE.glob("report/web/*.js")]
    assert [name for name in names for script in scripts if f'"{name}"' in script] == []


def test_no_two_classes_share_a_name():
    names = [node.name for _, node in nodes() if isinstance(node, ast.ClassDef)]
    assert {name for name in names if names.count(name) > 1} == set()


def test_no_conditional_expression_is_nested_and_nothing_is_multiplied_by_a_truth():
    def is_truth(node):
        return isinstance(node, ast.Compare | ast.BoolOp) or bool(re.match(r"(bool|any|all)\(|not ", ast.unparse(node)))

    def is_dense(node):
        if isinstance(node, ast.IfExp):
            return sum(isinstance(part, ast.IfExp) for part in ast.walk(node)) > 1
        return (
            isinstance(node, ast.BinOp)
            and isinstance(node.op, ast.Mult)
            and any(map(is_truth, (node.left, node.right)))
        )

    assert [place for place, node in nodes() if is_dense(node)] == []


def test_no_loop_runs_over_a_conditional_expression():
    loops = [(place, node) for place, node in nodes() if isinstance(node, ast.For | ast.comprehension)]
    assert [f"{place} {ast.unparse(node.iter)}" for place, node in loops if isinstance(node.iter, ast.IfExp)] == []


def test_no_file_outside_the_checks_compares_with_a_checks_name():
    # These are also the names of a quantity, a suite key or a feature, which any file may compare with.
    ambiguous = {"value", "gradient", "reference", "layout", "lengths", "target", "ranks", "second_order"}
    names = set(CHECKS) - ambiguous
    checks = [f"worker/checks/{path.name}" for path in PACKAGE.glob("worker/checks/*.py")]
    comparisons = [(place, node) for place, node in nodes(checks) if isinstance(node, ast.Compare)]
    assert [
        place
        for place, node in comparisons
        if any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ] == []
