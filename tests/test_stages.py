"""Properties of every stage in the table, over random chains. Keys are drawn from their types and defaults."""

import dataclasses
import functools
import tracemalloc
import typing

import numpy as np
import pytest
import scipy.fft
import torch

from differences import assert_derivatives_match_differences, error
from helpers import make_case
from spectrobench.builtin import FrontEnd
from spectrobench.errors import SuiteError
from spectrobench.stages import (
    STAGES,
    WAVEFORM,
    ArrayFile,
    Frame,
    Mel,
    Normalize,
    Power,
    Rounding,
    branch_refusal,
    open_branch,
)
from spectrobench.transforms import oracle
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Row

pytestmark = pytest.mark.xdist_group("stages")  # the tests use the same chains, which take long to draw

SAMPLES = 1500
FEW_SEEDS = range(3)
NUDGE = Rounding(1e-15, 0, 1e-15, 1e-15, 1e-12, 0)


def draw_key(rng, kind, default):
    label, options = None, typing.get_args(kind)
    if typing.get_origin(kind) is typing.Annotated:
        kind, label = options
    elif options:
        chosen = options[rng.integers(len(options))]
        return chosen if typing.get_origin(kind) is typing.Literal else draw_key(rng, chosen, default)
    if kind is ArrayFile:  # its size must fit the stage's input, so `with_its_file` draws it
        return default
    if kind is bool:
        return bool(rng.integers(2))
    if kind is int and (default or 0) > 1:
        return int(rng.integers(max(1, default // 10), default + 1))
    if kind is int:
        return int(rng.integers(*{"shift": (-9, 40), "whole": (0, 3)}.get(label, (1, 500))))
    if kind is float:
        return default * rng.uniform(0.5, 1.2) if default else rng.uniform(0.1, 1)
    assert kind is type(None), f"teach this test to draw a {kind}"
    return None


@functools.cache
def type_hints(kind):
    return typing.get_type_hints(kind, include_extras=True)


def draw_stage(rng, kind):
    """Each key keeps its default or is drawn, with equal odds."""
    keys = kind().keys
    for key, default in keys.items():
        if rng.integers(2):
            keys[key] = draw_key(rng, type_hints(kind)[key], default)
    return kind(**keys)


def with_its_file(rng, stage):
    if "file" not in stage.required:
        return stage
    return dataclasses.replace(stage, file=ArrayFile.of("drawn", rng.uniform(0.1, 1, (stage.given.width, 7))))


def random_chain(rng, wanted, x):
    """Draw a chain that holds a stage of the wanted kind, and can work on x."""
    for _ in range(1000):
        stages = []
        port = WAVEFORM
        size = rng.integers(1, 9)
        while len(stages) < size or (not is_complete(stages, wanted) and len(stages) < 12):
            fitting = [kind for kind in dict.fromkeys([*STAGES, wanted]) if not kind.refusal(port)]
            # Stages that take only one kind of input get better odds, since they lead on to the later kinds.
            odds = np.array([4 if kind is wanted or len(kind.takes) == 1 else 1 for kind in fitting])
            stage = dataclasses.replace(draw_stage(rng, rng.choice(fitting, p=odds / odds.sum())), given=port)
            stage = with_its_file(rng, stage)
            if not (any(stage.problems()) or any(stage.warnings()) or branch_refusal(stages, stage)):
                stages.append(stage)
                port = stage.output
        chain = Chain.of(stages)
        if is_complete(stages, wanted) and can_work(chain, x):
            return chain
    pytest.fail(f"no chain that works holds {wanted.__name__}")


def is_complete(stages, wanted):
    return wanted in map(type, stages) and open_branch(stages) is None


def can_work(chain, x):
    """Whether the chain takes x and is well conditioned on it. Random stages may cancel to nothing but rounding."""
    if chain.too_short_for(len(x)) or chain.footprint(len(x)).inner > 50_000:
        return False
    g = np.random.default_rng(0).normal(size=chain.output_shape(x.shape))
    with np.errstate(all="ignore"):
        exact, moved = (chain.oracle(None, each).evaluate(x, g, x[::-1]) for each in (None, NUDGE))
        exact.pop("curvature")  # zero in a linear chain
        steady = all(0 < np.abs(exact[name]).max() < 1e12 and error(moved[name], exact[name]) < 1e-10 for name in exact)
        return steady and np.linalg.norm(exact["tangent"]) > 1e-3 * np.linalg.norm(exact["value"])


@functools.cache
def draw(kind, seed):
    """Return a chain, an input, an upstream gradient and a direction."""
    signals = Signals(seed, "float64", (2, SAMPLES))
    x, v = signals.audio(0)
    chain = random_chain(signals.generator("chain"), kind, x)
    return chain, x, chain.upstream_gradient(signals, (SAMPLES,)), v


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(oracle, "BLOCK", 500)


every_stage = pytest.mark.parametrize("kind", STAGES, ids=lambda kind: kind.__name__)
ten_seeds = pytest.mark.parametrize(
    "seeds", [FEW_SEEDS, pytest.param(range(3, 10), marks=pytest.mark.slow)], ids=["few", "many"]
)


@every_stage
@ten_seeds
def test_adjoint_identity_holds_and_tangent_and_curvature_match_finite_differences(kind, seeds):
    for seed in seeds:
        chain, x, g, v = draw(kind, seed)
        assert_derivatives_match_differences(chain.oracle(), x, g, v, about=[(s.word(), s.keys) for s in chain.stages])


@every_stage
@ten_seeds
def test_blocks_change_nothing(kind, seeds, monkeypatch):
    drawn = [draw(kind, seed) for seed in seeds]
    in_blocks = [chain.oracle().evaluate(*arrays) for chain, *arrays in drawn]
    monkeypatch.setattr(oracle, "BLOCK", 10**9)
    for (chain, *arrays), found in zip(drawn, in_blocks):
        assert all(error(found[name], whole) < 1e-10 for name, whole in chain.oracle().evaluate(*arrays).items()), chain


@every_stage
@ten_seeds
def test_chain_knows_its_shape_its_shortest_clip_and_the_samples_that_a_frame_reads(kind, seeds):
    for seed in seeds:
        chain, x, g, _ = draw(kind, seed)
        frame = g.shape[-1] // 2
        alone = np.where(np.arange(g.shape[-1]) == frame, g, 0)
        found = chain.oracle().evaluate(x, alone)
        assert found["value"].shape == chain.output_shape(x.shape)
        assert not found["gradient"][chain.readers(SAMPLES, slice(frame, frame + 1)) == 0].any()
        assert chain.too_short_for(chain.shortest() - 1) and not chain.too_short_for(chain.shortest())


@pytest.mark.parametrize("method", ["adjoint", "tangent", "curvature"])
def test_a_stage_that_is_wrong_by_a_thousandth_is_caught(method):
    wrong = type("Wrong", (Power,), {method: lambda *arguments: 1.001 * getattr(Power, method)(*arguments)})
    with pytest.raises(AssertionError, match="adjoint|tangent|curvature"):
        test_adjoint_identity_holds_and_tangent_and_curvature_match_finite_differences(wrong, range(25))


@every_stage
@ten_seeds
def test_builtin_computes_what_the_chain_does(kind, seeds):
    for seed in seeds:
        chain, x, g, _ = draw(kind, seed)
        rows = np.stack([x, 0.99 * x])
        is_ragged = not any(stage.restores_length for stage in chain.stages)
        lengths = [SAMPLES, max(SAMPLES // 2, chain.shortest()) if is_ragged else SAMPLES]
        expected = chain.oracle().of_batch([Row(row, g, length=length) for row, length in zip(rows, lengths)])
        torch.set_default_dtype(torch.float64)
        built = FrontEnd(chain.stages)
        torch.set_default_dtype(torch.float32)
        leaf = torch.tensor(rows, requires_grad=True)
        y = built(leaf, torch.tensor(lengths) if is_ragged else None)
        (gradient,) = torch.autograd.grad(y, leaf, torch.tensor(np.stack([g, g])))
        for quantity, found in (("value", y.detach()), ("gradient", gradient)):
            assert error(found.numpy(), np.stack([row[quantity] for row in expected])) < 1e-8, chain


@pytest.mark.slow
def test_framed_clip_never_exists_whole_before_a_whole_clip_stage(monkeypatch):
    monkeypatch.undo()
    stages = make_case(None, "log_mel", {"n_fft": 1024, "hop_length": 32, "n_mels": 8}).transform.stages
    chain = Chain.of([*stages, Normalize(std=True)])
    x = np.random.default_rng(0).normal(size=400_000)
    tracemalloc.start()
    chain.oracle().evaluate(x, np.ones(chain.output_shape(x.shape)), x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < chain.frames(len(x)) * 1024 * x.itemsize / 2


def test_stage_that_cannot_take_its_port_is_refused():
    with pytest.raises(ValueError, match="mel takes spectrum, but is given frames"):
        Chain.of([Frame(), Mel()])


def cepstra(**keys):
    return make_case(None, [{"frame": {"length": 16, "hop": 16}}, {"dct": keys}], {}).transform


def test_dct_may_start_past_coefficient_0_and_lifters_each_by_its_own_index():
    x = np.random.default_rng(0).normal(size=48)
    right = scipy.fft.dct(x.reshape(3, 16), norm="ortho") * (1 + 11 * np.sin(np.pi * np.arange(16) / 22))
    found = cepstra(n_coefficients=12, first=1, lifter=22).oracle().evaluate(x)["value"]
    np.testing.assert_allclose(found, right[:, 1:13].T)


@pytest.mark.parametrize(
    ("keys", "said"), [({"first": 5}, "past 15"), ({"first": 1, "htk_compat": True}, "Remove one")]
)
def test_dct_that_cannot_start_there_is_refused(keys, said):
    with pytest.raises(SuiteError, match=said):
        cepstra(n_coefficients=12, **keys)
