"""Real kernels in C and Triton, right and with the faults that their authors make."""

import importlib.util
import shutil

import pytest

import guides
from helpers import ROOT, failed, programs
from kernel_faults import KERNELS, TRITON, C, prepare, verify_in
from spectrobench.report import failures

pytestmark = pytest.mark.slow
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
on_cuda = pytest.mark.xdist_group("cuda")
FAULTS_OF_MEMORY = [name for name, fault in TRITON.items() if fault.found]


def assert_caught(verdict, fault):
    check = verdict.check("memory")
    assert (verdict.status, failed(verdict)) == ("fail", {"memory"}), failures.failure(verdict)
    assert (check.memory_fault.access, check.memory_fault.side, check.memory_fault.tensor) == fault.found
    assert fault.line in "".join(check.frames)


def assert_right(verdict):
    assert verdict.status == "pass", failures.failure(verdict)
    assert (verdict.check("memory").status, verdict.check("memory").notes) == ("pass", ())


@pytest.fixture
def card(cuda):
    if cuda.is_simulated:
        pytest.skip("Triton does not run on the simulation")
    return cuda.interpreter


@pytest.mark.parametrize("name", C)
def test_fault_of_the_c_kernel_is_named(tmp_path, interpreter, name):
    prepare(tmp_path, C[name])
    assert_caught(verify_in(tmp_path, interpreter, "fused_c:build"), C[name])


@on_cuda
@pytest.mark.parametrize("name", [name for name, fault in C.items() if not fault.only_on_the_cpu])
def test_fault_of_the_c_kernel_is_named_on_cuda(tmp_path, simulated, name):
    """The simulation keeps its tensors in the host's memory, so the C kernel can stand for a CUDA one."""
    prepare(tmp_path, C[name])
    assert_caught(verify_in(tmp_path, simulated.interpreter, "fused_c:build", "cuda"), C[name])


@on_cuda
def test_right_c_kernel_passes_on_cuda(tmp_path, simulated):
    prepare(tmp_path)
    assert_right(verify_in(tmp_path, simulated.interpreter, "fused_c:build", "cuda"))


@needs_triton
def test_right_triton_kernel_passes_in_the_interpreter(tmp_path, interpreter):
    prepare(tmp_path)
    assert_right(verify_in(tmp_path, interpreter, "with_tf32:build"))


@needs_triton
@pytest.mark.parametrize("name", FAULTS_OF_MEMORY)
def test_fault_of_the_triton_kernel_is_named_in_the_interpreter(tmp_path, interpreter, name):
    prepare(tmp_path, TRITON[name])
    assert_caught(verify_in(tmp_path, interpreter, "fused_triton:build"), TRITON[name])


@needs_triton
def test_dot_left_at_tf32_fails_where_the_interpreter_rounds_like_a_card(tmp_path, interpreter):
    prepare(tmp_path, TRITON["tl.dot left at TF32"])
    assert failed(verify_in(tmp_path, interpreter, "with_tf32:build")) == {"value", "gradient"}


@on_cuda
@needs_triton
def test_right_triton_kernel_passes_on_the_card(tmp_path, card):
    prepare(tmp_path)
    assert_right(verify_in(tmp_path, card, "fused_triton:build", "cuda"))


@on_cuda
@needs_triton
@pytest.mark.parametrize("name", [name for name in FAULTS_OF_MEMORY if not TRITON[name].only_on_the_cpu])
def test_fault_of_the_triton_kernel_is_named_on_the_card(tmp_path, card, name):
    """A compiled kernel's line is the one that launches it."""
    prepare(tmp_path, TRITON[name])
    fault = verify_in(tmp_path, card, "fused_triton:build", "cuda").check("memory").memory_fault
    assert (fault.access, fault.side, fault.tensor) == TRITON[name].found


@on_cuda
@needs_triton
def test_dot_left_at_tf32_fails_on_the_card(tmp_path, card):
    prepare(tmp_path, TRITON["tl.dot left at TF32"])
    assert "value" in failed(verify_in(tmp_path, card, "fused_triton:build", "cuda"))


def test_check_a_kernel_works_as_it_is_written(folder):
    for name in ("spectrogram.c", "fused_c.py"):
        shutil.copy(KERNELS / name, folder.path)
    output = guides.follow(folder.path, programs(), folder.env, ROOT / "docs/kernels.md")
    assert "the fastest right setting of fused" in output and "3 of 3" in output
