"""A shared library is code: it is listed, it counts for provenance, and it cannot change unnoticed."""

import sysconfig

import pytest

pytestmark = pytest.mark.slow

SUITE = """
benchmarks:
  gain:
    transform: [{affine: {scale: 2}}]
    input: {batch: 1, samples: 100}
    implementations:
      mine: {factory: "mine:build", unsupported: [other_shapes, backward]}
      builtin: {factory: "spectrobench.builtin:FrontEnd", unsupported: [other_shapes, backward]}
"""
GAIN = "int gain(void) { return 2; }\n"
COMPILE = "cc -shared -fPIC -o {0}/libgain.so gain.c"
MODULE = """
import ctypes, os, pathlib, subprocess, sys, tempfile
{load}

def build():
    if "SIDE_EFFECT" in globals() and "Sampler" in str([frame.f_locals.get("self") for frame in frames()]):
        subprocess.run(SIDE_EFFECT, shell=True, check=True)
    return lambda x: x * library.gain()

def frames(frame=None):
    frame = frame or sys._getframe()
    return [frame, *(frames(frame.f_back) if frame.f_back else [])]
"""
EXTENSION = """
#include <Python.h>
static PyObject *gain(PyObject *self, PyObject *none) { return PyLong_FromLong(2); }
static PyMethodDef methods[] = {{"gain", gain, METH_NOARGS, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "gain_extension", NULL, -1, methods};
PyMODINIT_FUNC PyInit_gain_extension(void) { return PyModule_Create(&module); }
"""


def project(folder, load, build):
    folder.write("spectrobench.yaml", SUITE)
    folder.write("gain.c", GAIN)
    folder.write("mine.py", MODULE.format(load=load))
    done = folder.shell(build)
    assert done.returncode == 0, done.stderr


def imports(folder):
    output = folder.call("verify", "--case", "mine")
    return next(line for line in output.splitlines() if line.startswith("Imports:"))


@pytest.mark.parametrize("where", ["beside the suite", "elsewhere"])
def test_library_is_listed_and_cannot_change_between_verifying_and_timing(folder, where):
    home = folder.path if where == "beside the suite" else folder.temporary
    rebuild = f"echo 'int more;' >> gain.c; {COMPILE.format(home)}"
    project(folder, f"library = ctypes.CDLL('{home}/libgain.so')\nSIDE_EFFECT = {rebuild!r}", COMPILE.format(home))
    assert "libgain.so" in imports(folder)
    assert f"{home}/libgain.so changed during the run" in folder.call("compare", expect=4)


def test_library_that_another_one_needs_is_listed(folder):
    link = "echo 'int gain(void); int outer(void) { return gain(); }' > outer.c"
    link += f"; cc -shared -fPIC -o libouter.so outer.c -L. -lgain -Wl,-rpath,{folder.path}"
    project(folder, "library = ctypes.CDLL('./libouter.so')", f"{COMPILE.format('.')}; {link}")
    assert "libouter.so" in imports(folder) and "libgain.so" in imports(folder)


def test_library_that_cffi_opens_is_listed(folder):
    load = "import cffi\nffi = cffi.FFI()\nffi.cdef('int gain(void);')\nlibrary = ffi.dlopen('./libgain.so')"
    project(folder, load, COMPILE.format("."))
    assert "libgain.so" in imports(folder)


def test_extension_from_another_folder_is_listed(folder):
    folder.write("extension.c", EXTENSION)
    build = f"cc -shared -fPIC -I{sysconfig.get_path('include')} -o {folder.temporary}/gain_extension.so extension.c"
    project(folder, f"sys.path.append('{folder.temporary}')\nimport gain_extension as library", build)
    assert f"{folder.temporary}/gain_extension.so" in imports(folder)


def test_source_stands_for_a_library_that_each_process_compiles_anew(folder):
    load = f"home = tempfile.mkdtemp()\nsubprocess.run({COMPILE!r}.format(home).split())\n"
    load += "library = ctypes.CDLL(home + '/libgain.so')\n"
    project(folder, load, "true")
    assert imports(folder).count("libgain.so") == imports(folder).count("gain.c") == 1
    folder.call("compare")
    project(folder, load + "SIDE_EFFECT = 'echo >> gain.c'", "true")
    assert "gain.c changed during the run" in folder.call("compare", expect=4)


def test_ignored_library_makes_it_a_run_of_the_working_tree(folder):
    project(folder, "library = ctypes.CDLL('./libgain.so')", COMPILE.format("."))
    folder.write(".gitignore", "*.so\n")
    folder.commit()
    assert "libgain.so was used, and is not in the commit" in folder.call("verify", "--case", "mine")
