"""Moving each tensor that an operator allocates into a guarded block, so that intermediates are covered too."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from spectrobench.results.memory_fault import Role, Side
from spectrobench.worker import heap
from spectrobench.worker.guards.blocks import SIDES, GuardedBlock, PagedBlock, Placement
from spectrobench.worker.guards.lines import OwnCode

# The operators whose result holds whatever the memory held before.
UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
RESIZING = {"resize_", "resize_as_"}
# Blocks are kept after their tensors die, until there are this many more of them or of their bytes.
MOST_NEW_BLOCKS = 500
MOST_NEW_BYTES = 2**28
MOST_ALIKE = 8  # of the tensors that one line makes in one shape, only this many are guarded in a run


class Origin(NamedTuple):
    """Tells a tensor from others, in the same way in every run. The tensors that one loop makes share an origin."""

    role: Role
    shape: tuple[int, ...] = ()
    operator: str = ""
    line: str = ""


class Region(NamedTuple):
    origin: Origin
    side: Side


HEAP = Region(Origin("heap"), "inside")


@dataclass(frozen=True)
class Plan:
    """How memory is prepared for one run."""

    placement: Placement
    fill: int  # the byte in margins and in uninitialised memory
    filled: frozenset[Region] | None = None  # if given, every other region holds zeros
    closed: frozenset[Region] | None = frozenset()  # the margins whose pages are closed. None stands for all
    only_to_writes: bool = False  # the closed pages may still be read

    def byte_in(self, region: Region) -> int:
        return self.fill if self.filled is None or region in self.filled else 0

    def closes(self, region: Region) -> bool:
        return self.closed is None or region in self.closed


@dataclass
class Allocation:
    origin: Origin
    block: GuardedBlock
    storage: StorageWeakRef
    element_size: int


@dataclass
class RunLog:
    """What one run has allocated, and how far it has written into each margin."""

    regions: dict[Region, None] = field(default_factory=lambda: {HEAP: None})  # in order, each once
    writes: dict[Region, int] = field(default_factory=dict)
    counts: Counter[Origin] = field(default_factory=Counter)


class GuardedAllocator(TorchDispatchMode):
    """While this mode is active, new tensors lie in guarded blocks. A tensor that outlives a run joins the next one."""

    def __init__(self, device: torch.device, own_code: OwnCode) -> None:
        super().__init__()
        self.device = device
        self.own_code = own_code
        self.plan = Plan(Placement.START, 0)
        self.log = RunLog()
        self._allocations: dict[int, Allocation] = {}  # by the identity of the storage
        self._new_blocks = 0
        self._new_bytes = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds on importing its compiler

    # Runs.

    @contextlib.contextmanager
    def run(self, plan: Plan) -> Iterator[RunLog]:
        """Prepare all memory as the plan says. The log is complete when the block has ended."""
        with _plain_torch():
            self._release_dead_blocks()
            self.log = RunLog()
            self.plan = plan
            for allocation in self._allocations.values():
                self._prepare(allocation)
        heap.fill_new_blocks(plan.byte_in(HEAP))
        try:
            yield self.log
        finally:
            heap.fill_new_blocks(None)
        with _plain_torch():
            for allocation in self._allocations.values():
                self._log_writes(allocation)

    def is_written(self, region: Region) -> bool:
        with _plain_torch():
            return any(each.block.reach_of_write(region.side) for each in self._with_origin(region.origin))

    def clean(self, region: Region) -> None:
        """For the rest of the run, let zeros stand wherever this region still holds the plan's fill."""
        fill = self.plan.fill
        self.plan = Plan(self.plan.placement, 0)
        heap.fill_new_blocks(0)
        with _plain_torch():
            for each in self._with_origin(region.origin):
                if region.side == "inside":
                    elements = each.block.part("inside").view(-1, each.element_size)
                    elements.masked_fill_((elements == fill).all(1, keepdim=True), 0)
                else:
                    each.block.fill(region.side, 0)

    def origin_of(self, tensor: Tensor) -> Origin | None:
        """Go by the address, since a tensor that went through NumPy has another storage."""
        with _plain_torch():
            for each in self._allocations.values():
                if 0 <= tensor.data_ptr() - each.block.part("inside").data_ptr() < each.block.size:
                    return each.origin
        return None

    # Allocations.

    def guard(self, tensor: Tensor, origin: Origin, is_initialised: bool = True) -> Tensor:
        """Move the tensor, in place, into a new block."""
        self.log.counts[origin] += 1
        if self.log.counts[origin] > MOST_ALIKE:
            return tensor
        with _plain_torch():
            if self._new_blocks > MOST_NEW_BLOCKS or self._new_bytes > MOST_NEW_BYTES:
                self._release_dead_blocks()
            old = tensor.untyped_storage()
            size = old.nbytes()
            block = PagedBlock(size, self.plan.placement) if tensor.is_cpu else GuardedBlock.on(tensor.device, size)
            if is_initialised:
                block.part("inside").copy_(torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(old))
            else:
                self.log.regions[Region(origin, "inside")] = None
                block.fill("inside", self.plan.byte_in(Region(origin, "inside")))
            storage, first_byte = block.storage()
            _move(tensor, storage, first_byte)
            allocation = Allocation(origin, block, StorageWeakRef(storage), tensor.element_size())
            self._allocations[_identity(tensor)] = allocation
            self._new_blocks += 1
            self._new_bytes += size
            self._prepare(allocation)
        return tensor

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = list(_tensors_in([args, list(kwargs.values())]))
        name = func.overloadpacket.__name__
        if func.namespace != "aten":
            result = self._call_custom_operator(func, given, args, kwargs)
        elif name in RESIZING:
            return self._resize(func, args, kwargs)
        else:
            with self._readable(given):
                result = func(*args, **kwargs)
        if func.is_view and name != "lift_fresh":  # that one is how `torch.tensor` hands over its new tensor
            return result
        old_storages = set() if name == "lift_fresh" else set(map(_identity, given))
        for tensor in _tensors_in([result]):
            if self._can_guard(tensor) and _identity(tensor) not in old_storages:
                self.guard(tensor, self.origin_here(name, tensor), is_initialised=name not in UNINITIALISED)
        return result

    def origin_here(self, operator: str, tensor: Tensor) -> Origin:
        return Origin("intermediate", tuple(tensor.shape), operator, self.own_code.current_line())

    def _call_custom_operator(self, func: Any, given: list[Tensor], args: Any, kwargs: Any) -> Any:
        """torch leaves this mode while an operator runs. Enter it again, since a user's operator allocates too."""
        if not given:
            return func(*args, **kwargs)
        keys = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)
        on_the_device = next((each for each in given if each.device.type == self.device.type), given[0])
        with self:
            return func.redispatch(keys & torch._C._dispatch_keys(on_the_device), *args, **kwargs)

    def _resize(self, func: Any, args: Any, kwargs: Any) -> Tensor:
        """A block cannot grow, so a tensor that must grow leaves its block, and then gets a new one."""
        tensor, wanted = args[:2]
        count = wanted.numel() if isinstance(wanted, Tensor) else torch.Size(wanted).numel()
        old_size = tensor.untyped_storage().nbytes()
        if (tensor.storage_offset() + count) * tensor.element_size() <= old_size:
            return func(*args, **kwargs)
        if _identity(tensor) in self._allocations:
            _move(tensor, tensor.untyped_storage().clone(), 0)
        func(*args, **kwargs)
        if self._can_guard(tensor):
            self.guard(tensor, self.origin_here("resize_", tensor), is_initialised=old_size > 0)
        return tensor

    @contextlib.contextmanager
    def _readable(self, tensors: list[Tensor]) -> Iterator[None]:
        """torch's own operators are not on trial, and the libraries behind them may read a little ahead."""
        blocks = [self._allocations[each].block for each in set(map(_identity, tensors)) if each in self._allocations]
        for block in blocks:
            block.allow_reading(True)
        try:
            yield
        finally:
            for block in blocks:
                block.allow_reading(False)

    def _can_guard(self, tensor: Tensor) -> bool:
        """A storage that cannot be resized is guarded already, or shares its memory with something like an array."""
        if tensor.device.type != self.device.type or tensor.is_quantized or tensor._is_zerotensor():
            return False
        storage = tensor.untyped_storage()
        return storage.nbytes() > 0 and storage.resizable() and _identity(tensor) not in self._allocations

    def _prepare(self, allocation: Allocation) -> None:
        margins = [Region(allocation.origin, side) for side in SIDES]
        allocation.block.close([each.side for each in margins if self.plan.closes(each)], self.plan.only_to_writes)
        for margin in margins:
            self.log.regions[margin] = None
            allocation.block.fill(margin.side, self.plan.byte_in(margin))

    def _log_writes(self, allocation: Allocation) -> None:
        for side in SIDES:
            if reach := allocation.block.reach_of_write(side):
                self.log.writes.setdefault(Region(allocation.origin, side), reach)

    def _release_dead_blocks(self) -> None:
        for identity, allocation in list(self._allocations.items()):
            if allocation.storage.expired():
                self._log_writes(allocation)
                del self._allocations[identity]
        self._new_blocks = self._new_bytes = 0

    def _with_origin(self, origin: Origin) -> list[Allocation]:
        return [each for each in self._allocations.values() if each.origin == origin]


@contextlib.contextmanager
def _plain_torch() -> Iterator[None]:
    """Within the block, operators are neither guarded nor recorded, and may change a tensor of inference mode."""
    with torch._C._DisableTorchDispatch(), torch._C._AutoDispatchBelowADInplaceOrView():
        yield


def _move(tensor: Tensor, storage: torch.UntypedStorage, first_byte: int) -> None:
    offset = tensor.storage_offset() + first_byte // tensor.element_size()
    tensor.set_(storage, offset, tensor.shape, tensor.stride())


def _identity(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def _tensors_in(values: Any) -> Iterator[Tensor]:
    """Yield the ordinary dense tensors in nested lists."""
    for value in values:
        if type(value) in (Tensor, torch.nn.Parameter) and value.layout == torch.strided and not value.is_nested:
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)
