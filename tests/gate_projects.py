"""Cheap projects for the gate's tests, which start a dozen processes for each case."""

import helpers
from spectrobench.gate import release
from spectrobench.measure import scheduler

# Importing torchaudio would be a third of the cost of each process.
FEATURES = helpers.FEATURES.replace("import torchaudio", "from spectrobench import builtin")
FEATURES = FEATURES.replace("torchaudio.transforms.Spectrogram", "builtin.Spectrogram")
FORWARD_ONLY_SUITE = helpers.SUITE.replace("other_shapes", "[other_shapes, backward]")


def adopt(folder, suite=FORWARD_ONLY_SUITE):
    """Make a repository with a package under src/, and take it through `init`."""
    folder.git("init", "--quiet")
    folder.call("init")
    folder.write("spectrobench.yaml", suite)
    folder.write("src/mylib/__init__.py", "")
    change(folder, "")


def change(folder, fault):
    folder.write("src/mylib/features.py", FEATURES.format(fault=fault))
    return folder.commit()


def shorten_passes(monkeypatch):
    """Give each pass of a gate its twelve blocks and no more. That is enough to see a tenfold slowdown."""
    monkeypatch.setattr(release, "PASS_SECONDS", 0)
    monkeypatch.setattr(scheduler, "LONG_CALLS", 0)
