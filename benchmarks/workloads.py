"""What is measured: each workload's shape, data and speed target."""

import dataclasses
from dataclasses import dataclass

# A target is a speed-up over one of these, or over a peer given by name.
RIGHT, FASTEST = "the fastest right peer", "the fastest peer"
DEFAULT = "scikit-learn"


@dataclass(frozen=True)
class Target:
    speedup: float | None = None
    over: str = RIGHT
    h100_ms: float | None = None  # applies on that card alone
    peak_bytes: float | None = None

    @property
    def parts(self):
        """What is asked, in words, by the name of its field."""
        worded = {
            "speedup": self.speedup and f"{self.speedup:g}× {self.over}",
            "h100_ms": self.h100_ms and f"{self.h100_ms:g} ms",
            "peak_bytes": self.peak_bytes and f"under {self.peak_bytes / 1e9:g} GB",
        }
        return {field: words for field, words in worded.items() if words}


@dataclass(frozen=True)
class Workload:
    device: str
    name: str
    shape: tuple[int, ...]  # rows and columns come last
    k: int | None = None
    target: Target | None = None
    dtype: str = "float32"
    kind: str = "fit"  # a module of benchmarks/kinds/
    kappa: float | None = None  # σ falls geometrically to 1/κ; otherwise σᵢ goes as 1/√i
    mean: float = 0.05  # of every column, where the first component's deviation is 1
    batch: int | None = None  # rows in a stream's batch or a Dask chunk
    stage: str = "main"

    @property
    def id(self):
        return f"{self.device}-{self.name}"

    @property
    def components(self):
        return self.k or min(self.shape[-2:])

    @property
    def label(self):
        details = [
            " × ".join(map(abbreviated, self.shape)),
            self.dtype != "float32" and self.dtype,
            self.kappa and f"κ = {self.kappa:.0e}".replace("e+0", "e").replace("e+", "e"),
            self.batch and f"in {abbreviated(self.batch)}s",
            self.k and f"k = {self.k}",
        ]
        return f"{self.name.replace('_', ' ')}: {', '.join(filter(None, details))}"

    def tiny(self):
        """The same kind of problem, solved in milliseconds: for warming up and for CI."""
        *leading, m, n = self.shape
        shape = (min(m, 1200), min(n, 48)) if m >= n or m == 1 else (48, 1200)
        shape = (*(min(count, 4) for count in leading), *shape)
        k, batch = self.k and min(self.k, 6), self.batch and 300
        return dataclasses.replace(self, shape=shape, k=k, batch=batch)


def abbreviated(count):
    if count >= 10**6 and count % 10**6 == 0:
        return f"{count // 10**6}M"
    return f"{count // 1000}k" if count >= 10_000 and count % 1000 == 0 else str(count)


def cpu(*args, **options):
    return Workload("cpu", *args, **options, stage="cpu")


def gpu(*args, **options):
    return Workload("cuda", *args, **options)


K, M = 10**3, 10**6
# Half of the input's 96 MB, beyond two float64 n × n matrices: the Gram and the eigensolver's.
SPARSE_PEAK = 96 * M / 2 + 2 * 8 * 2000**2
WORKLOADS = [
    gpu("tall", (10 * M, 128), 32, Target(2, FASTEST, h100_ms=4.5), mean=1),
    gpu("ill_conditioned", (4 * M, 256), None, Target(2, h100_ms=12), kappa=1e4),
    gpu("narrow", (100 * M, 16), None, Target(3, FASTEST, h100_ms=5), mean=1),
    gpu("embeddings", (2 * M, 1024), 128, Target(2, FASTEST, h100_ms=20)),
    gpu("wide", (2000, 500 * K), 50, Target(h100_ms=26)),
    gpu("square", (20 * K, 10 * K), 20, Target(h100_ms=11)),
    gpu("mid", (50 * K, 1000), 40, Target(h100_ms=6)),
    gpu("small", (1000, 600), 5, Target(h100_ms=4)),
    gpu("many_points", (1 * M, 16, 3), None, Target(3), kind="many"),
    gpu("many_patches", (10 * K, 256, 64), None, Target(3), kind="many"),
    gpu("many_heads", (144, 4096, 128), None, Target(3), kind="many"),
    gpu(
        "activations",
        (128 * 8192, 4096),
        64,
        Target(3, "torch XᵀX, float64"),
        dtype="bfloat16",
        kind="activations",
        batch=8192,
    ),
    gpu("cells", (1 * M, 4000), 50, Target(2, FASTEST), kind="sparse"),
    gpu("double", (4 * M, 128), 32, dtype="float64", stage="extra"),
    gpu("extreme", (2 * M, 64), dtype="float64", kappa=1e10, stage="extra"),
    gpu("transform", (10 * M, 128), 32, kind="transform", stage="extra"),
    gpu("from_host", (20 * M, 256), 32, Target(2, FASTEST, 480, 2e9), kind="host", stage="host"),
    cpu("narrow", (4 * M, 8), None, Target(3), mean=1),
    cpu("tall", (1 * M, 128), 32, Target(3), mean=1),
    cpu("embeddings", (100 * K, 768), 128, Target(1.1, DEFAULT)),
    cpu("ill_conditioned", (500 * K, 64), None, Target(2), kappa=1e4),
    cpu("extreme", (500 * K, 64), None, Target(8), dtype="float64", kappa=1e10),
    cpu("many_features", (20 * K, 2048), 64, Target(2)),
    cpu("wide", (1000, 50 * K), 50, Target(4)),
    cpu("square", (12 * K, 8000), 20, Target(2.5)),
    cpu("sparse", (100 * K, 2000), 50, Target(4, peak_bytes=SPARSE_PEAK), kind="sparse"),
    cpu("stream", (200 * K, 256), 32, Target(10, "IncrementalPCA"), kind="stream", batch=2000),
    cpu("dask", (500 * K, 128), 32, Target(3, "dask-ml full"), kind="dask", batch=25 * K),
    cpu("many_points", (100 * K, 16, 3), None, Target(1.5), kind="many"),
    cpu("many_patches", (2000, 256, 16), None, Target(1.5), kind="many"),
    cpu("many_heads", (144, 4096, 64), None, Target(4), kind="many"),
    cpu("small", (150, 4), None, Target(2, DEFAULT), dtype="float64", mean=1),
    cpu("transform", (1 * M, 128), 32, Target(1.5, DEFAULT), kind="transform"),
    cpu("transform_one_row", (1, 384), 128, Target(8, DEFAULT), kind="transform"),
]
