"""The check `memory`: each kind of stray access is named, and correct code is never accused."""

import pytest

from algorithms import ALGORITHMS, SETTINGS
from helpers import SOURCES, failed, make_case
from spectrobench.store import json_report
from spectrobench.verification.memory_process import check_memory

pytestmark = pytest.mark.slow

UNCENTRED = {"n_fft": 128, "center": False}
ON_EVERY_DEVICE = [
    ("overruns_a_scratch_tensor", "write", "after", "intermediate", "poke"),
    ("overruns_only_without_grad_mode", "write", "after", "intermediate", "poke"),
    ("overruns_after_resizing", "write", "after", "intermediate", "poke"),
    ("overruns_when_it_is_built", "write", "before", "intermediate", "poke"),
    ("overruns_in_a_custom_operator", "write", "after", "intermediate", "poke"),
    ("takes_a_maximum_past_the_end", "read", "after", "intermediate", "peek"),
    ("multiplies_empty_by_zero", "read", "inside", "intermediate", "multiplies_empty_by_zero"),
    ("reads_what_malloc_left", "read", "inside", "heap", "reads_what_malloc_left"),
]
ON_THE_CPU = [
    ("writes_far_past_the_end", "write", "after", "intermediate", "poke"),
    ("reads_past_the_end_on_another_thread", "read", "after", "input", "reads_past_the_end_on_another_thread"),
]
CORRECT = [
    "fills_empty_through_views_and_out",
    "leaves_padding_unwritten_and_unread",
    "shares_memory_with_numpy",
    "dithers",
]


def memory_of(python, *arguments, **keywords):
    case = make_case(*arguments, **keywords)
    return check_memory(case, lambda: python.first.worker_for(case, SOURCES))


def assert_names(check, access, side, tensor, function):
    fault = check.memory_fault
    assert check.status == "fail"
    assert (fault.access, fault.side, fault.tensor) == (access, side, tensor)
    assert f" in {function}: " in check.frames[0] and fault.line in check.probe


@pytest.mark.parametrize("planted", ON_EVERY_DEVICE + ON_THE_CPU, ids=lambda planted: planted[0])
def test_fault_is_named_on_the_cpu(interpreter, planted):
    name, *expected = planted
    assert_names(memory_of(interpreter, f"memory_faults:{name}"), *expected)


@pytest.mark.xdist_group("cuda")
@pytest.mark.parametrize("planted", ON_EVERY_DEVICE, ids=lambda planted: planted[0])
def test_fault_is_named_on_cuda(simulated, planted):
    name, *expected = planted
    assert_names(memory_of(simulated.interpreter, f"memory_faults:{name}", devices="cuda"), *expected)


def test_a_losss_target_is_guarded(interpreter):
    check = memory_of(interpreter, "memory_faults:loss_reads_past_its_target", {"loss": [{"distance": "l1"}]}, {})
    assert_names(check, "read", "after", "target", "peek")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("numpy_takes_a_frame_too_many", ("read", "after", "input", "power")),
        ("numpy_overruns_its_output", ("write", "after", "output", "poke")),
    ],
)
def test_numpy_arrays_are_guarded(interpreter, name, expected):
    entry = {"function": f"memory_faults:{name}", "arrays": "numpy"}
    assert_names(memory_of(interpreter, params=UNCENTRED, implementations={"mine": entry}), *expected)


def test_correct_numpy_code_passes(interpreter):
    entry = {"function": "memory_faults:numpy_right", "arrays": "numpy"}
    check = memory_of(interpreter, params=UNCENTRED, implementations={"mine": entry})
    assert (check.status, check.notes) == ("pass", ())


@pytest.mark.parametrize("factory", [f"memory_faults:{name}" for name in CORRECT])
def test_unusual_but_correct_use_of_memory_passes(interpreter, factory):
    check = memory_of(interpreter, factory)
    assert (check.status, check.notes) == ("pass", ())


@pytest.mark.parametrize(("index", "name"), list(enumerate(ALGORITHMS)))
def test_no_correct_algorithm_is_accused(interpreter, index, name):
    check = memory_of(interpreter, f"algorithms:{name}", **SETTINGS[index % len(SETTINGS)])
    assert (check.status, check.notes) == ("pass", ())


@pytest.mark.xdist_group("cuda")
@pytest.mark.parametrize(("index", "name"), list(enumerate(ALGORITHMS)))
def test_no_correct_algorithm_is_accused_on_cuda(cuda, index, name):
    check = memory_of(cuda.interpreter, f"algorithms:{name}", devices="cuda", **SETTINGS[index % len(SETTINGS)])
    assert (check.status, check.notes) == ("pass", ())


@pytest.mark.parametrize(
    ("name", "note"),
    [("relies_on_torchs_alignment", "without torch's alignment"), ("refuses_a_dispatch_mode", "only its operands")],
)
def test_code_that_cannot_take_every_guard_passes_with_a_note(interpreter, name, note):
    check = memory_of(interpreter, f"memory_faults:{name}")
    assert check.status == "pass" and note in check.notes[0]


def test_fault_is_the_only_failure_and_a_known_issue_lets_the_other_checks_run(isolated):
    factory = "memory_faults:reads_past_the_end_on_another_thread"
    (verdict,) = isolated(factory)
    assert (verdict.status, [check.name for check in verdict.checks]) == ("fail", ["memory"])
    (waived,) = isolated(factory, known_issues=[{"case": "*", "check": "memory", "reason": "harmless"}])
    assert (waived.status, failed(waived), waived.check("value").status) == ("known", set(), "pass")


def test_compiled_case_is_checked_eagerly(interpreter):
    check = memory_of(interpreter, "memory_faults:overruns_a_scratch_tensor", modes="compile")
    assert check.memory_fault.access == "write"


@pytest.mark.parametrize(
    "entry", [{"command": "true {input.raw} {output.raw}"}, {"factory": "absent:build", "arrays": "jax"}]
)
def test_kind_whose_memory_cannot_be_seen_says_why_and_starts_no_process(entry):
    check = check_memory(make_case(implementations={"mine": entry}), start=None)
    assert check.status == "unsupported" and ("memory of its own" in check.detail or "JAX allocates" in check.detail)


def test_finding_is_stored_as_data_and_explain_shows_it(folder):
    source = "import sys\nsys.path += {!r}\nfrom memory_faults import overruns_a_scratch_tensor as build\n"
    folder.write("mine.py", source.format(list(SOURCES.roots)))
    benchmark = "{transform: spectrogram, params: {n_fft: 64}, implementations: {mine: 'mine:build'}}"
    folder.write("spectrobench.yaml", f"benchmarks: {{power: {benchmark}}}")
    folder.call("verify", "--json", "out.json", expect=1)
    fault = json_report.read(folder.path / "out.json").cases[0].check("memory").memory_fault
    assert (fault.shape, fault.made_by, fault.reach) == ((7,), "new_zeros", 4)
    assert "a write after the end of an intermediate tensor" in folder.call("explain", expect=1)
