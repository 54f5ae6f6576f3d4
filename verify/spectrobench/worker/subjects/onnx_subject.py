"""An implementation that is an ONNX model, run by ONNX Runtime."""

import importlib.util
import re
from pathlib import Path

from spectrobench.errors import FactoryNotFound
from spectrobench.suite.case import Implementation
from spectrobench.worker import user_imports
from spectrobench.worker.subjects.numpy_subject import NumpySubject


class OnnxSubject(NumpySubject):
    pass


def model_path(implementation: Implementation) -> Path:
    """Find the model's file. A suite gives its path from the suite's folder, or `package:path` for an installed one."""
    in_package = re.fullmatch(r"([A-Za-z_]\w*):(.+)", implementation.source)
    if not in_package:
        return user_imports.in_project(Path(implementation.folder, Path(implementation.source).expanduser()))
    package, path = in_package.groups()
    spec = importlib.util.find_spec(package)
    if not (spec and spec.submodule_search_locations):
        raise FactoryNotFound(f"No package named '{package}'. Install it")
    return Path(spec.submodule_search_locations[0], path)
