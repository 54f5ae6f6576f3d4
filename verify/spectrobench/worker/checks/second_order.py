"""Is the gradient's own derivative right, with respect to both the input and the cotangent?"""

from spectrobench.errors import BadReference
from spectrobench.worker.checks.own_differences import REFERENCE_DIFFERENCES, against_own_differences
from spectrobench.worker.checks.trial import Answers, Trial
from spectrobench.worker.checks.twice import compare_second_order


def second_order(trial: Trial) -> Answers:
    if (name := trial.transform.reference) and not against_own_differences(trial, order=2) <= REFERENCE_DIFFERENCES:
        raise BadReference(f"the second order of the reference {name} does not match its own differences")
    draw = 1 if trial.case.recording else 0
    x, label = trial.sample(draw), trial.label(draw)
    if trial.transform.has_target:  # each of its terms costs as much as a front end
        x, label = trial.noise("x", trial.probe_shape(2)), "noise"
    elif not (trial.lacks("other_shapes") or trial.case.ragged):  # it is not timed, and more rows would show no more
        x = x[:2]
    found = list(compare_second_order(trial, "second_order", x, label))
    yield from found
    # Twice through the log of a narrow band, float32 decides little.
    undecided, is_whole = any(part.status == "undecided" for part in found), trial.probed is trial
    if undecided and not trial.transform.output.axes and not trial.lacks("float64"):  # a loss still needs an answer
        with trial.variant(trial.case.in_float64) as double:
            x, label = (x.astype(float), label) if is_whole else (double.x, double.label(0))
            yield from compare_second_order(double, "second_order", x, f"{label} in float64")
    # One loss sums many errors, and a long clip holds worse cells. The chain on a short one gives a tighter check.
    if (undecided and not trial.transform.has_target) or not is_whole:
        yield from compare_second_order(
            trial.probed, "second_order", trial.probed.noise("x", trial.probe_shape(2)), "noise"
        )
