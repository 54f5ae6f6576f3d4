"""What the check `memory` found: which access went wrong, to which tensor, and where in the user's code."""

from dataclasses import dataclass
from typing import Literal

Access = Literal["read", "write"]
Side = Literal["before", "inside", "after"]  # of a tensor. A fault inside one is a read of what was never written
# "heap" stands for all memory that native code or NumPy takes from malloc.
Role = Literal["input", "upstream gradient", "target", "output", "gradient", "intermediate", "heap"]


@dataclass(frozen=True)
class MemoryFault:
    access: Access
    side: Side
    tensor: Role
    shape: tuple[int, ...] = ()
    made_by: str = ""  # the operator that allocated the tensor, such as "empty"
    made_at: str = ""  # the user's line that called that operator, as "file:number"
    line: str = ""  # the user's line that made the access. Empty if none did, as when unwritten memory is returned
    in_backward: bool = False
    audio_shape: tuple[int, ...] = ()  # of the probe. Empty if the fault happened while the case was built
    reach: int | None = None  # of a write: how many bytes from the tensor the furthest changed one lies
    changes_the_result: bool = False  # of a read

    def in_words(self) -> str:
        where = {
            "before": "before the start of",
            "inside": "of memory that was never written, in",
            "after": "after the end of",
        }
        parts = [f"a {self.access} {where[self.side]} {self._tensor_in_words()}"]
        if self.line:
            parts.append(f"at {self.line}")
        if self.in_backward:
            parts.append("in backward")
        return ", ".join(parts)

    def detail(self) -> str:
        if self.reach:
            return f"it reaches {self.reach:,} bytes outside the tensor"
        if self.changes_the_result:
            return "the result depends on what that memory holds"
        return "the result does not show it, but this crashes wherever the tensor borders on unmapped memory"

    def advice(self) -> str:
        if self.side == "inside":
            return "Write every element, or start from zeros. Adding into `empty` is the usual reason"
        return "Check the loop's bounds and the mask of a partial tile. A product with zero is no mask"

    def _tensor_in_words(self) -> str:
        if self.tensor == "heap":
            return "a buffer from malloc or NumPy"
        name = "an intermediate tensor" if self.tensor == "intermediate" else f"the {self.tensor}"
        origin = [f"shape {self.shape}"]
        if self.made_by:
            origin.append(f"from `{self.made_by}`" + (f" at {self.made_at}" if self.made_at else ""))
        return f"{name} ({', '.join(origin)})"
