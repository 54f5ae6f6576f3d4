"""An ONNX model on disk: where it is, whether it is whole, and which other files hold its weights."""

import importlib.util
import re
from pathlib import Path

from spectrobench.errors import BadInput, MissingRuntime
from spectrobench.suite.case import Implementation
from spectrobench.worker import user_imports

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# How protobuf writes an entry of TensorProto.external_data (field 13) whose key is "location". The group is the length
# of the value, which follows it. The `onnx` package could read this too, but a worker need not have it.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
_ENTRY_START = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\Z")
_FOURIER_NODE = re.compile(rb"\x22(\x04STFT|\x03DFT)")  # NodeProto.op_type is field 4


def model_path(implementation: Implementation) -> Path:
    """Return the model's file, in the version of the project that this worker runs."""
    return user_imports.in_project(_named_path(implementation))


def note_files(implementation: Implementation) -> None:
    """Count the model and its external data files as code. Raise `BadInput` if one of them is unusable."""
    name = implementation.source
    model = model_path(implementation)
    _note(model, name)
    for location in _external_data(model.read_bytes()):
        path = user_imports.in_project(_named_path(implementation).parent / location)
        _note(path, f"{location}, which holds weights of {name},")


def has_fourier_node(model: Path) -> bool:
    return bool(_FOURIER_NODE.search(model.read_bytes()))


def _named_path(implementation: Implementation) -> Path:
    """A suite gives the model's path from its own folder, or `package:path` for one in an installed package."""
    in_package = re.fullmatch(r"([A-Za-z_]\w*):(.+)", implementation.source)
    if not in_package:
        return Path(implementation.folder, Path(implementation.source).expanduser())
    package, path = in_package.groups()
    spec = importlib.util.find_spec(package)
    if not (spec and spec.submodule_search_locations):
        raise MissingRuntime(f"the package {package}, which holds the model {path}, is not installed. Install it")
    return Path(spec.submodule_search_locations[0], path)


def _note(path: Path, name: str) -> None:
    """Report the file, and raise `BadInput` unless it is there with its content."""
    if not path.is_dir():
        user_imports.note_file(path)  # even if it is absent, which tells a commit that lacks it
    try:
        with path.open("rb") as file:
            start = file.read(len(_LFS_POINTER))
    except OSError as error:
        raise BadInput(f"{name} cannot be read: {error.strerror} ({path})") from None
    if not start:
        raise BadInput(f"{name} is empty")
    if start == _LFS_POINTER:
        raise BadInput(f"{name} is only a Git LFS pointer. Fetch the file with `git lfs pull`")


def _external_data(model: bytes) -> list[str]:
    """Return the distinct locations of external data, in any graph, function or attribute of the model."""
    locations = []
    for match in _LOCATION.finditer(model):
        if _ENTRY_START.search(model, max(0, match.start() - 3), match.start()):  # and not metadata with that key
            length = sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(match[1]))
            locations.append(model[match.end() : match.end() + length].decode(errors="surrogateescape"))
    return list(dict.fromkeys(locations))
