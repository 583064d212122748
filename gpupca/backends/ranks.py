"""Combine a value from each process of a `torch.distributed` group."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
V = TypeVar("V")


def all_reduced(own: T, combine: Callable[[T, T], T], group: Any) -> T:
    """Every rank's value, combined in rank order. If that fails, every rank raises the error.

    The first rank alone combines, since BLAS may round otherwise on another. A rank holds only a
    few values at once, however many ranks there are.
    """
    import torch.distributed as distributed

    if not (distributed.is_available() and distributed.is_initialized()):
        raise RuntimeError("all_reduce needs torch.distributed.init_process_group to have run.")
    if distributed.get_rank(group) < 0:
        raise ValueError("This rank is not in the group. Call all_reduce on its members only.")
    first, *others = distributed.get_process_group_ranks(group or distributed.group.WORLD)

    def broadcast(value: V, rank: int) -> V:
        box = [value]
        distributed.broadcast_object_list(box, rank, group)
        return box[0]

    total: T | Exception = own
    for rank in others:
        part = broadcast(own, rank)
        if distributed.get_rank() == first and not isinstance(total, Exception):
            try:
                total = combine(total, part)
            except Exception as error:  # raising it now would leave the others waiting
                total = error
    total = broadcast(total, first)
    if isinstance(total, Exception):
        raise total
    return total
