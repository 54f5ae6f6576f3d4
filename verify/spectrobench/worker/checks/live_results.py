"""Are many results right while all are held? A pool of buffers passes as long as only a few are."""

import numpy as np

from spectrobench.worker.checks.trial import Answers, Trial

MANY = 17  # past a pool of 16
DISTINCT = 7  # inputs, which take turns. No pool is a multiple of it
AT_THE_TIMED_SHAPE = 3


def live_results(trial: Trial) -> Answers:
    trial = trial.probed
    workload, count = trial.workload, AT_THE_TIMED_SHAPE if trial.lacks("other_shapes") else MANY
    xs = [trial.noise(f"live {index % DISTINCT}", trial.probe_shape(1, at_least=1000)) for index in range(count)]
    g = trial.upstream_gradient(xs[0].shape)
    alone = [trial.run(x, g) for x in xs[:DISTINCT]]

    def judge(index: int, quantity: str, found: np.ndarray, label: str) -> Answers:
        if not index or not np.array_equal(found, alone[index % DISTINCT][quantity]):
            yield from trial.compare("live_results", {quantity: found}, trial.expected(xs[index], g), label)

    outputs = [workload.forward(workload.tensor(x)) for x in xs]
    for index, y in enumerate(outputs):
        yield from judge(index, "value", trial.output(y, xs[index]), f"{count} outputs held at once")
    if not trial.case.supports("backward"):
        return
    leaves, label = [workload.tensor(x) for x in xs], f"{count} graphs held at once"
    outputs = [workload.record(leaf) for leaf in leaves]
    workload.forward(workload.tensor(xs[1]))  # as a validation step between them would
    order = trial.signals.generator("order").permutation(count).tolist()
    gradients = {index: workload.backward(leaves[index], outputs[index], workload.tensor(g)) for index in order}
    for index, leaf in enumerate(leaves):
        yield from judge(index, "value", trial.output(outputs[index], leaf), label)
        yield from judge(index, "gradient", trial.like_input(gradients[index], leaf), label)
