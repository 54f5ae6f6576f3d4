"""The faults that kernel authors make, each planted by replacing a piece of text in the kernels of `kernels/`."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from helpers import make_suite
from spectrobench.results import Sources
from spectrobench.verification.verifier import Verifier

KERNELS = Path(__file__).with_name("kernels")
CHAIN = [{"stft": {"n_fft": "$n_fft", "hop_length": "$hop_length", "center": False}}, "power"]
PARAMS = {"n_fft": 64, "hop_length": 32}
LACKING = ["float64", "second_order", "ranks"]


@dataclass(frozen=True)
class Fault:
    file: str
    right: str
    wrong: str
    found: tuple[str, str, str] | None  # the access, the side and the tensor that `memory` must name
    line: str = ""  # a part of the line that it must name
    only_on_the_cpu: bool = False  # it changes neither the result nor a margin


C = {
    "a load without its mask": Fault(
        "spectrogram.c", "is_frame ? clip[(first + t) * s.hop + n] : 0", "clip[(first + t) * s.hop + n]",
        ("read", "after", "input"), "library.backward",
    ),
    "a store without its mask": Fault(
        "spectrogram.c", "t < s.tile && first + t < s.frames", "t < s.tile",
        ("write", "after", "output"), "library.forward",
    ),
    "a product as a mask": Fault(
        "spectrogram.c", "frame < s.frames ? upstream[(row * s.bins + bin) * s.frames + frame] : 0",
        "(frame < s.frames) * upstream[(row * s.bins + bin) * s.frames + frame]",
        ("read", "after", "upstream gradient"), "library.backward",
    ),
    "adding into empty": Fault(
        "fused_c.py", "torch.zeros_like(x)", "torch.empty_like(x)", ("read", "inside", "gradient"), "library.backward"
    ),
    "adding zero one past the end": Fault(
        "spectrogram.c", "start + n < s.samples", "start + n <= s.samples",
        ("write", "after", "gradient"), "library.backward", only_on_the_cpu=True,
    ),
    "a write one before the start": Fault(
        "spectrogram.c", "float *power) {", "float *power) { power[-1] = 0;",
        ("write", "before", "output"), "library.forward",
    ),
    "an unused read one past the end": Fault(
        "spectrogram.c", "int is_frame =", "volatile float next = clip[s.samples]; int is_frame =",
        ("read", "after", "input"), "library.forward", only_on_the_cpu=True,
    ),
    "an unused read one before the start": Fault(
        "spectrogram.c", "int is_frame =", "volatile float previous = clip[-1]; int is_frame =",
        ("read", "before", "input"), "library.forward", only_on_the_cpu=True,
    ),
    "an unused read past a table": Fault(
        "spectrogram.c", "double sum = 0;", "double sum = 0; volatile float next = b[count];",
        ("read", "after", "intermediate"), "library.forward", only_on_the_cpu=True,
    ),
    "a last partial tile that is never written": Fault(
        "spectrogram.c", "t < s.tile && first + t < s.frames", "t < s.tile && first + s.tile <= s.frames",
        ("read", "inside", "output"),
    ),
}  # fmt: skip
TRITON = {
    "a load without its mask": Fault(
        "fused_triton.py", "tl.load(x + in_audio, mask=is_frame, other=0.0)", "tl.load(x + in_audio)",
        ("read", "after", "input"), "tile = tl.load", only_on_the_cpu=True,
    ),
    "a store without its mask": Fault(
        "fused_triton.py", "im * im, mask=is_frame & is_bin)", "im * im, mask=is_bin)",
        ("write", "after", "output"), "tl.store",
    ),
    "a product as a mask": Fault(
        "fused_triton.py", "tl.load(sines + in_basis, mask=is_bin, other=0.0)", "tl.load(sines + in_basis) * is_bin",
        ("read", "after", "intermediate"), "sine = tl.load",
    ),
    "adding into empty": Fault(
        "fused_triton.py", "torch.zeros_like(x)", "torch.empty_like(x)", ("read", "inside", "gradient"), "tl.atomic_add"
    ),
    "an overrun by one": Fault(
        "fused_triton.py", "frame[:, None] < frames", "frame[:, None] <= frames",
        ("write", "after", "output"), "tl.store"
    ),
    "tl.dot left at TF32": Fault("fused_triton.py", ', input_precision="ieee"', "", None),
}  # fmt: skip


def prepare(folder, fault=None):
    """Copy the kernels into a folder, plant the fault, and compile the C kernel."""
    shutil.copytree(KERNELS, folder, dirs_exist_ok=True)
    if fault:
        text = (folder / fault.file).read_text()
        assert fault.right in text
        (folder / fault.file).write_text(text.replace(fault.right, fault.wrong))
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", "spectrogram.so", "spectrogram.c"], cwd=folder, check=True)


def verify_in(folder, python, factory, device="cpu", **declares):
    """Verify a factory of the folder's modules against the kernels' chain."""
    declares = {"unsupported": LACKING} | declares
    suite = make_suite(factory, CHAIN, PARAMS, declares, devices=device, input={"batch": 2, "samples": 1000})
    (verified,) = Verifier(python, Sources(str(folder), (str(folder),)), suite).verify(suite.cases, None)
    return verified.verdict
