"""`one_clip: flat`, `call_keywords` and results that NumPy can read let a library run with no adapter."""

import array
import importlib.util
from unittest import mock

import numpy as np
import pytest
import threadpoolctl
import torch

from helpers import NOT_NUMERICAL, check_here, failed, make_case
from spectrobench.errors import MissingRuntime, SuiteError
from spectrobench.report import failures
from spectrobench.worker.sampling.timed_pass import pass_of
from spectrobench.worker.subjects import workload
from spectrobench.worker.subjects.numpy_subject import NumpySubject

CHAIN = [{"frame": {"length": 8, "hop": 4}}]
SMALL = {"batch": 2, "samples": 300}


def frames(x, hop=4, lost=0):
    """Return (8, frames) for one flat clip, in torch or in NumPy."""
    assert x.ndim == 1
    starts = np.arange(0, len(x) - 7 - lost * hop, hop)
    return x[np.arange(8)[:, None] + starts]


def build():
    return lambda x, *, hop: frames(x, hop)


class HasArray:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


FORMS = {
    "lists": lambda y: y.tolist(),
    "tuple_of_rows": tuple,
    "typed_arrays": lambda y: [array.array("f", row) for row in y],
    "buffer": memoryview,
    "object": HasArray,
    "tensor": torch.tensor,
    "read_only": lambda y: np.broadcast_to(y, y.shape),
    "big_endian": lambda y: y.astype(">f4"),
    "long_double": lambda y: y.astype(np.longdouble),
    "reversed_strides": lambda y: y[::-1].copy()[::-1],
    "two_outputs": lambda y: (y, y),
    "with_a_length": lambda y: (y, 3),
    "text": lambda y: "done",
    "integers": lambda y: y.astype(np.int16),
}


def in_form(x, form):
    return FORMS[form](frames(x))


def case_of(transform=CHAIN, params=None, threads=1, **entry):
    return make_case(None, transform, params or {}, implementations={"mine": entry}, input=SMALL, threads=threads)


def verdict_of(**entry):
    return check_here(case_of(one_clip="flat", **entry), without=NOT_NUMERICAL)


def verdict_for_form(form):
    return verdict_of(function=f"{__name__}:in_form", keywords={"form": form}, arrays="numpy")


@pytest.mark.parametrize("arrays", ["torch", "numpy"])
def test_flat_clip_is_passed_without_a_batch_axis(arrays):
    verdict = verdict_of(function=f"{__name__}:frames", arrays=arrays)
    assert verdict.status == "pass", failures.failure(verdict)


def test_wrong_count_of_frames_is_reported_for_the_whole_batch():
    verdict = verdict_of(function=f"{__name__}:frames", keywords={"lost": 1})
    assert "has shape (2, 8, 73), expected (2, 8, 74)" in verdict.reason


@pytest.mark.parametrize("source", [{"factory": f"{__name__}:build"}, {"function": f"{__name__}:frames"}])
@pytest.mark.parametrize(("hop", "failing"), [("$hop", set()), ("0.25ms", set()), (5, {"value", "gradient"})])
def test_call_keywords_reach_each_call(source, hop, failing):
    chain = [{"frame": {"length": 8, "hop": "$hop"}}]
    case = case_of(chain, {"hop": 4}, one_clip="flat", keywords={}, call_keywords={"hop": hop}, **source)
    assert failed(check_here(case, without=NOT_NUMERICAL)) >= failing
    assert check_here(case, without=NOT_NUMERICAL).counts == (not failing)


def test_call_keywords_start_a_history_of_their_own():
    hashes = {case_of(factory="a:b", call_keywords=keywords).version_hash for keywords in (None, {"a": 1}, {"a": 2})}
    assert len(hashes) == 3


@pytest.mark.parametrize("form", list(FORMS)[:10])
def test_result_may_be_anything_that_numpy_reads(form):
    verdict = verdict_for_form(form)
    assert verdict.status == "pass", failures.failure(verdict)


@pytest.mark.parametrize(
    ("form", "text"),
    [("two_outputs", "under `select`"), ("with_a_length", "under `select`"), ("text", "a str"), ("integers", "int16")],
)
def test_result_that_is_no_array_of_features_is_named(form, text):
    reason = verdict_for_form(form).reason
    assert text in reason
    assert "torch" not in reason and "tensor" not in reason


def test_array_from_code_that_was_given_a_tensor_gets_a_hint():
    case = case_of(function="numpy:cumsum", keywords={"axis": 1})
    with mock.patch("numpy.cumsum", lambda x, axis: x.detach().numpy()):
        assert "declare `arrays: numpy`" in check_here(case).reason


def test_timed_call_of_another_runtime_converts_nothing():
    case = case_of(function=f"{__name__}:frames", one_clip="flat", arrays="numpy")
    timed = pass_of(workload.workload_for(case), "forward")
    timed.prepare()
    with mock.patch.multiple(NumpySubject, to_array=None, to_tensor=None):
        timed.run()
    assert torch.equal(timed.results["value"], timed.x.unfold(1, 8, 4).mT)


def test_threads_bind_numpys_pools():
    with threadpoolctl.threadpool_limits(None):  # this restores the limits afterwards
        workload.workload_for(case_of(function=f"{__name__}:frames", arrays="numpy", threads=2))
        assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {2}
    torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("entry", "package"), [({"factory": "absent:build", "arrays": "jax"}, "jax"), ({"onnx": "a.onnx"}, "onnxruntime")]
)
def test_missing_runtime_is_named_with_the_command_that_installs_it(entry, package):
    with (
        mock.patch.object(importlib.util, "find_spec", return_value=None),
        pytest.raises(MissingRuntime, match=f"pip install {package}`"),
    ):
        workload.load(case_of(**entry))


@pytest.mark.parametrize(
    ("entry", "text"),
    [
        ({"factory": "a:b", "onnx": "a.onnx"}, "give exactly one of: factory, function, onnx, command"),
        ({"factory": "a:b", "one_clip": "flatten"}, "should be true, false or flat"),
        ({"factory": "a:b", "one_clip": "flat", "channel_axis": True}, "with no other axis"),
        ({"factory": "a:b", "channel_axis": "end"}, "should be true, false or last"),
        ({"onnx": "a.onnx", "channel_axis": "last"}, "a model says itself where its channel lies"),
        ({"factory": "a:b", "call_keywords": {"hop": "$hop"}}, r"call_keywords.hop: \$hop is not in params"),
        ({"factory": "a:b", "arrays": "onnx"}, "should be 'torch', 'numpy' or 'jax'"),
        ({"onnx": "a.onnx", "keywords": {}}, "a model is not built"),
        ({"command": "a {input.raw} {output.raw}", "select": 0}, "a command writes one output"),
        ({"factory": "a:b", "arrays": "jax", "transform": "spectral_loss"}, "cannot run JAX code"),
    ],
)
def test_keys_that_cannot_work_together_are_refused(entry, text):
    with pytest.raises(SuiteError, match=text):
        case_of(**entry)
