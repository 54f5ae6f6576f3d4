"""How a fault is planted in a correct transform, and entered in the catalogue."""

import collections
import itertools

import torch

from algorithms import stock

CATALOGUE = {}
Fault = collections.namedtuple("Fault", "factory check needs_isolation arguments")


def factory(check, transform="spectrogram", params=(), needs_isolation=False, **settings):
    """Registers a faulty factory, with the check that must catch it."""

    def register(build):
        arguments = {"transform": transform, "params": {"n_fft": 128, **dict(params)}, **settings}
        CATALOGUE[build.__name__] = Fault(f"{build.__module__}:{build.__name__}", check, needs_isolation, arguments)
        return build

    return register


def fault(*arguments, **settings):
    """Registers `body(right, x, state)`, where `right` is the correct transform and `state` is its own dict."""

    def register(body):
        def build(device, **keywords):
            right, state = stock(device, **keywords), {"calls": itertools.count(), "keywords": keywords}
            return lambda x: body(right, x, state)

        build.__name__, build.__module__ = body.__name__, body.__module__
        return factory(*arguments, **settings)(build)

    return register


def backward(tensor, change):
    """The same tensor, whose gradient goes through `change`."""

    class Changed(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return change(grad)

    return Changed.apply(tensor)


def scaled(tensor, index, factor):
    weights = torch.ones_like(tensor)
    weights[index] = factor
    return tensor * weights
