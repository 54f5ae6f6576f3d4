"""An array that a suite gives as a file, such as a port's own filter bank."""

import hashlib
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from spectrobench.stages.port import Array


@dataclass(frozen=True)
class ArrayFile:
    """The values are kept as bytes, so that they can be hashed, and pickled for any version of NumPy."""

    name: str = field(compare=False, repr=False)  # as the suite writes it
    shape: tuple[int, ...]
    digest: str
    data: bytes = field(compare=False, repr=False)  # in float64

    @classmethod
    def of(cls, name: str, values: Array) -> "ArrayFile":
        data = np.ascontiguousarray(values, "<f8").tobytes()
        return cls(name, values.shape, hashlib.sha256(data).hexdigest()[:16], data)

    @property
    def values(self) -> Array:
        return np.frombuffer(self.data, "<f8").reshape(self.shape)


File = Annotated[ArrayFile, "file"]  # a suite gives its path
