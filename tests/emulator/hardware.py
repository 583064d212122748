"""The emulated cards: devices, streams, memory, and a count of what is asked of them.

Work is done at once, but each piece is stamped with its stream's vector clock, so that a missing
wait between streams is an error and not a rare wrong answer.
"""

import threading
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from benchmarks.cards import CARDS

from .real import mirrors

DEVICES = 2
MULTIPROCESSORS = 2
MEMORY_BYTES = 2**33
_SHARED_KIB = {75: 64, 80: 163, 89: 99, 90: 227}
# The real card that stands for each compute capability.
_CARDS = {70: "V100", 75: "T4", 80: "A100", 89: "RTX 4090", 90: "H100"}


class RaceError(AssertionError):
    """Two streams, or a stream and the host, touch the same memory in no fixed order."""


@dataclass
class Counts:
    kernels: list = field(default_factory=list)  # the names of our own, as launched
    library_calls: int = 0  # CuPy's, cuBLAS's and cuSOLVER's
    synchronisations: int = 0
    uploaded: int = 0  # bytes, like the rest
    downloaded: int = 0
    pinned: int = 0  # the largest host array that `cupy.asarray` made a pinned copy of
    read: int = 0  # the size of every operand of every call
    written: int = 0
    float64: int = 0  # operations, but for factorisations. Our kernels' need `is_counting`
    float32: int = 0  # those of matrix products
    int8: int = 0
    peak: int = 0  # the most that was allocated on one device


class _PerThread(threading.local):
    def __init__(self):
        self.device, self.linalg = 0, "ignore"
        self.devices, self.streams = [], [[] for _ in range(DEVICES)]


class Machine:
    def __init__(self):
        self.lock = threading.RLock()
        self.used = [0] * DEVICES
        self.reset(90)

    def reset(self, capability, is_counting=False):
        self.is_counting = is_counting
        self.capability, self.shared_bytes = capability, 1024 * _SHARED_KIB[capability]
        self.counts, self.thread, self.limits = Counts(), _PerThread(), [0] * DEVICES
        self.streams, self.seen, self.uploads = [], Counter(), []
        # Bytes that other libraries hold, and that CuPy's pool holds idle.
        self.foreign, self.idle = 0, 0
        self.allocator, self.cuda_version = None, 13_000

    def count(self):
        """Start counting afresh. The result keeps growing until the next call."""
        self.counts = Counts()
        return self.counts

    def work(self, reads=(), writes=(), stream=None):
        """Queue an operation on some `Allocation`s, and return its stamp."""
        stream = stream or current_stream()
        for memory in (*reads, *writes):
            if memory.device != stream.device_id:
                raise ValueError(
                    f"The array is on device {memory.device}, "
                    f"but the current device is {stream.device_id}."
                )
        with self.lock:
            clock = stream._tick()
            earlier = [memory.written for memory in (*reads, *writes)]
            earlier += [memory.read for memory in writes]
            for other, time in (item for stamps in earlier for item in stamps.items()):
                if other in self.streams and clock[other] < time:
                    raise RaceError(f"{stream} uses memory without waiting for {other}.")
            for memory in reads:
                memory.read[stream] = clock[stream]
            for memory in writes:
                memory.written, memory.read = {stream: clock[stream]}, {}
            return stream, clock[stream]

    def wait(self, clock):
        """The host waits for everything up to `clock`."""
        with self.lock:
            self.counts.synchronisations += 1
            self.seen |= clock
            uploads, self.uploads = self.uploads, []
            for (stream, time), source, before in uploads:
                if self.seen[stream] < time:
                    self.uploads.append(((stream, time), source, before))
                elif source.tobytes() != before:
                    raise RaceError("A pinned buffer was overwritten before its copy had ended.")


machine = Machine()


class OutOfMemoryError(MemoryError):
    pass


class Allocation:
    size = 0

    def __init__(self, size):
        self.device, self.written, self.read = machine.thread.device, {}, {}
        self.check(size)
        self.size, self._used = size, machine.used
        self._used[self.device] += size
        machine.counts.peak = max(machine.counts.peak, self._used[self.device])

    def __del__(self):
        if self.size:
            self._used[self.device] -= self.size

    @staticmethod
    def check(size):
        device = machine.thread.device
        if machine.used[device] + size > (machine.limits[device] or MEMORY_BYTES - machine.foreign):
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")


@mirrors("cupy.cuda.Device")
class Device:
    def __init__(self, device=None):
        self._id = machine.thread.device if device is None else int(device)

    def __int__(self):
        return self._id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __hash__(self):
        return self._id

    def __enter__(self):
        machine.thread.devices.append(machine.thread.device)
        return self.use()

    def __exit__(self, *_):
        machine.thread.device = machine.thread.devices.pop()

    id = property(__int__)
    compute_capability = property(lambda _: str(machine.capability))

    @property
    def attributes(self):
        """A real card's, but with few multiprocessors, whose clock makes up for that."""
        real = CARDS[_CARDS[machine.capability]].attributes
        return real | {
            "MultiProcessorCount": MULTIPROCESSORS,
            "ClockRate": real["ClockRate"] * real["MultiProcessorCount"] // MULTIPROCESSORS,
            "MaxSharedMemoryPerBlockOptin": machine.shared_bytes,
        }

    @property
    def mem_info(self):
        return MEMORY_BYTES - machine.used[self.id] - machine.foreign - machine.idle, MEMORY_BYTES

    def use(self):
        if not 0 <= self.id < DEVICES:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        machine.thread.device = self.id
        return self

    def synchronize(self):
        machine.wait(Counter({s: s._clock[s] for s in machine.streams if s.device_id == self.id}))


@mirrors("cupy.cuda.Stream")
class Stream:
    _pointers = count(1)

    def __init__(self, null=False, non_blocking=False):
        self.ptr, self.device_id = 0 if null else next(self._pointers), machine.thread.device
        self._non_blocking, self._clock = non_blocking, Counter()
        machine.streams.append(self)

    def __repr__(self):
        return f"<stream {self.ptr} of device {self.device_id}>"

    def __enter__(self):
        machine.thread.streams[self.device_id].append(self)
        return self

    def __exit__(self, *_):
        machine.thread.streams[self.device_id].pop()

    def synchronize(self):
        machine.wait(self._tick())

    def wait_event(self, event):
        self._clock |= event._clock

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def _tick(self):
        """The default stream and the blocking streams of its device wait for each other."""
        with machine.lock:
            self._clock |= machine.seen
            for other in machine.streams:
                blocking = not (self._non_blocking or other._non_blocking)
                if blocking and other.device_id == self.device_id and 0 in (self.ptr, other.ptr):
                    self._clock |= other._clock
            self._clock[self] += 1
            return self._clock


def current_stream():
    device = machine.thread.device
    if entered := machine.thread.streams[device]:
        return entered[-1]
    with machine.lock:
        defaults = (s for s in machine.streams if not s.ptr and s.device_id == device)
        return next(defaults, None) or Stream(null=True)


@mirrors("cupy.cuda.Event")
class Event:
    def __init__(self, block=False, disable_timing=False):
        self._clock = Counter()

    def record(self, stream=None):
        self._clock = (stream or current_stream())._tick().copy()

    def synchronize(self):
        if self._clock:
            machine.wait(self._clock)


@mirrors("cupy.cuda.MemoryPool")
class MemoryPool:
    def used_bytes(self):
        return machine.used[machine.thread.device]

    def total_bytes(self):
        return self.used_bytes()

    def free_bytes(self):
        return machine.idle

    def free_all_blocks(self):
        machine.idle = 0

    def malloc(self, size):
        Allocation.check(size)

    def get_limit(self):
        return machine.limits[machine.thread.device]

    def set_limit(self, size):
        machine.limits[machine.thread.device] = size


def get_allocator():
    return machine.allocator or MemoryPool().malloc


class Pinned(bytearray):
    """Host memory that a copy reads later, when its stream gets to it."""


def empty_pinned(shape, dtype=float, order="C"):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, Pinned(b"\xff" * size), order=order)
