"""A model, a program and the files that its arguments name count as code."""

import importlib.metadata
import os
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import onnx
import pytest

from helpers import ROOT, SOURCES, make_suite
from spectrobench.gate.outcomes import runs_own_code
from spectrobench.project import provenance
from spectrobench.results import Imported, Sources
from spectrobench.results.messages import RunsAtAll
from spectrobench.verification.verifier import Verifier

# It scales each sample by the number in the file that its first argument names.
PROGRAM = r"""
#include <stdio.h>
int main(int count, char **arguments) {
    FILE *settings = fopen(arguments[1], "r"), *in = fopen(arguments[2], "rb"), *out = fopen(arguments[3], "wb");
    float gain, x;
    if (!settings || fscanf(settings, "%f", &gain) != 1) return 1;
    while (fread(&x, 4, 1, in)) { x *= gain * ERROR; fwrite(&x, 4, 1, out); }
    return 0;
}
"""
SUITE = """
project: {build: BUILD}
benchmarks:
  gain:
    transform: [{affine: {scale: 2}}]
    input: {batch: 1, samples: 500}
    implementations:
      c: {command: "COMMAND {input.raw} {output.raw}"}
"""
BUILD = "cc -o port port.c"


def write_port(folder, error="1", build=BUILD, command="./port gain.txt"):
    folder.write("port.c", PROGRAM.replace("ERROR", error))
    folder.write("gain.txt", "2")
    folder.write(".gitignore", "/port\n")
    folder.write("spectrobench.yaml", SUITE.replace("BUILD", f"[{build}]").replace("COMMAND", command))


def gate(folder, baseline, expect=0):
    output = folder.call("gate", "--baseline", baseline, "--json", "out.json", expect=expect)
    report = folder.json("out.json")
    return output, report, report["cases"][0]["comparison"]


@pytest.mark.slow
def test_a_gate_builds_and_compares_each_commits_own_program(folder):
    write_port(folder, error="1.01f")
    wrong = folder.commit()
    write_port(folder, error="1.0000002f")
    rounded = folder.commit()
    write_port(folder)
    folder.commit()
    assert gate(folder, wrong)[2]["outcome"] == "wrong in baseline"
    output, report, comparison = gate(folder, rounded)
    assert comparison["outcome"] == "not timed"
    assert 1e-7 < comparison["moved"]["value"] < 1e-6
    assert not report["uncommitted"]
    assert "Imports:     ./port; ./gain.txt" in output
    assert "Its imports: ./port; ./gain.txt" in output
    write_port(folder, error="1.01f")
    gate(folder, rounded, expect=1)


@pytest.mark.slow
def test_a_port_is_new_where_the_baseline_has_nothing_to_build_it_from(folder):
    write_port(folder, build="")
    (folder.path / "port.c").unlink()
    before = folder.commit()
    write_port(folder)
    folder.commit()
    output, _, comparison = gate(folder, before)
    assert (comparison["outcome"], comparison["reason"]) == ("new", "the baseline does not have port")
    assert "built as its own suite says" in output


@pytest.mark.slow
def test_an_ignored_program_is_the_working_trees_and_never_the_baselines(folder):
    write_port(folder, build="")
    before = folder.commit()
    folder.commit()
    folder.shell(BUILD)
    output, report, comparison = gate(folder, before)
    assert (comparison["outcome"], report["uncommitted"]) == ("new", True)
    assert "port was used, and is not in the commit" in output


@pytest.mark.slow
@pytest.mark.parametrize("ignored", ["", "gain.txt"])
def test_an_uncommitted_argument_counts_although_the_program_is_built_in_a_copy(folder, ignored):
    write_port(folder)
    folder.write(".gitignore", ignored)
    (folder.path / "gain.txt").unlink()
    before = folder.commit()
    folder.commit()
    folder.write("gain.txt", "2")
    _, report, comparison = gate(folder, before)
    assert (comparison["reason"], report["uncommitted"]) == ("the baseline does not have gain.txt", True)


@pytest.mark.slow
def test_a_link_leads_to_the_file_that_it_led_to_in_the_commit(folder):
    write_port(folder, command="./port current.txt")
    folder.write("old.txt", "3")
    link = folder.path / "current.txt"
    link.symlink_to("old.txt")
    before = folder.commit()
    link.unlink()
    link.symlink_to("gain.txt")
    folder.commit()
    assert gate(folder, before)[2]["outcome"] == "wrong in baseline"


@pytest.mark.slow
def test_a_named_file_cannot_change_unnoticed_even_outside_the_repository(folder):
    outside = folder.temporary / "gain.txt"
    outside.write_text("2")
    write_port(folder, build="", command=f"sh edit.sh {outside}")
    folder.write("edit.sh", 'test -e started && echo >> "$1"; touch started; exec ./port "$@"')
    folder.shell(BUILD)
    assert f"{outside} changed during the run" in folder.call("verify", expect=4)


@pytest.mark.slow
def test_asv_runs_each_commits_own_program_and_skips_one_that_lacks_it(folder):
    folder.git("init", "--quiet")
    folder.call("init")
    commits = [folder.commit()]
    for error in ("1.01f", "1"):
        write_port(folder, error, build="test ! -f port.c || " + BUILD)
        commits.append(folder.commit())
    folder.asv("run", "HEAD~1..HEAD")
    folder.asv("run", "HEAD~1", expect=2)
    stored = [next(folder.path.glob(f".asv/results/host/{commit[:8]}-*.verdicts")) for commit in commits]
    assert [folder.json(path)["cases"][0]["status"] for path in stored] == ["skipped", "fail", "pass"]


@pytest.mark.slow
def test_a_model_is_the_projects_own_code_and_new_where_the_baseline_lacks_it(folder):
    before = folder.commit()
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 500]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Add", ["x", "x"], ["y"])], "gain", [x], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder.path / "gain.onnx")
    suite = SUITE.replace("BUILD", "[]").replace('command: "COMMAND {input.raw} {output.raw}"', "onnx: gain.onnx")
    folder.write("spectrobench.yaml", suite)
    folder.commit()
    output, report, comparison = gate(folder, before, expect=4)  # a case that can be timed must be compared
    assert (comparison["outcome"], comparison["reason"]) == ("new", "the baseline does not have gain.onnx")
    assert report["baseline"]["own_cases"] == [report["cases"][0]["id"]]
    assert f"onnxruntime {importlib.metadata.version('onnxruntime')}" in output


@pytest.mark.slow
def test_spectrobenchs_own_bridge_to_a_runtime_is_not_the_code_under_test(interpreter):
    declares = {"function": "jax.numpy:negative", "arrays": "jax"}
    suite = make_suite(transform=[{"affine": {"scale": -1}}], params={}, implementations={"mine": declares})
    verifier = Verifier(interpreter, replace(SOURCES, tree=str(ROOT)), suite)
    (case,) = suite.cases
    with verifier.worker(case) as worker:
        worker.call(RunsAtAll(case))
    assert list(provenance.origins(case, verifier.ledger.of(case), verifier.sources)) == ["jax"]
    assert not runs_own_code(verifier, case)


def test_the_python_of_a_virtual_environment_in_the_tree_is_not_the_projects_code(tmp_path):
    (tmp_path / "venv/bin").mkdir(parents=True)
    (tmp_path / "venv/bin/python").symlink_to(sys.executable)
    sources = Sources(str(tmp_path), (), str(tmp_path))
    assert sources.place(str(tmp_path / "venv/bin/python")) == "tree"
    (tmp_path / "venv/pyvenv.cfg").touch()
    assert sources.place(str(tmp_path / "venv/bin/python")) == "installed"


def test_a_runtimes_version_is_that_of_the_environment_that_it_was_loaded_from(tmp_path):
    def loaded(root, package):
        return Imported(package, os.path.join(root, package, "__init__.py"), "installed", "")

    for name, package in {
        "onnxruntime_extensions-0.1": "onnxruntime_extensions",
        "onnxruntime_gpu-1.2": "onnxruntime",
    }.items():
        info = Path(tmp_path, f"{name}.dist-info")
        info.mkdir()
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
        (info / "METADATA").write_text(f"Version: {name.partition('-')[2]}\n")
        (info / "RECORD").write_text(f"{package}/__init__.py,,\n")
    here = sysconfig.get_path("purelib")
    files = [loaded(tmp_path, "onnxruntime"), loaded(here, "jax"), loaded(here, "yaml")]
    assert provenance.runtimes(files) == {"onnxruntime": "1.2", "jax": importlib.metadata.version("jax")}
