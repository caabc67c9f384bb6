"""Refusing a model that cannot fit in memory, before any of it is allocated."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

import psutil

from .._training.options import Options

# Training holds about so many copies of each weight and state, of so many bytes each.
_N_COPIES, _BYTES_PER_COPY = 3, 8
# Rows are padded to this many states.
_NARROWEST_LAYER = 16
# Each Gibbs step of an update is a few calls on the compiled backend's tape.
_BYTES_PER_GIBBS_STEP = 8000
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class ModelTooLargeError(MemoryError, ValueError):
    """The options ask for more memory than the process may have."""


def count_weights(sizes: Sequence[int]) -> int:
    """Count those between neighbouring layers."""
    return sum(map(math.prod, pairwise(sizes)))


def check_memory(
    sizes: Sequence[int], options: Options, n_models: int = 1, n_weights: int = 0
) -> None:
    """By default the weights are those between neighbouring layers."""
    n_weights = n_weights or count_weights(sizes)
    n_sums = 2 if options.optimizer == "adam" else bool(options.momentum)
    per_weight = _N_COPIES + n_sums + n_models - 1
    causes = [f"batch_size={options.as_given('batch_size')!r}"]
    n_chains = options.batch_size
    if options.algorithm == "pt":
        n_chains *= options.n_temperatures
        causes.append(f"n_temperatures={options.n_temperatures}")
    n_states = n_chains * sum(max(size, _NARROWEST_LAYER) for size in sizes)
    needed = (n_weights * per_weight + n_states * _N_COPIES) * _BYTES_PER_COPY
    if options.n_gibbs_steps > 1:
        needed += options.n_gibbs_steps * _BYTES_PER_GIBBS_STEP
        causes.append(f"n_gibbs_steps={options.n_gibbs_steps}")
    if needed > (limit := _memory_limit()):
        copies = f" in each of {n_models} classes" if n_models > 1 else ""
        raise ModelTooLargeError(
            f"A model with layers of {' x '.join(map(str, sizes))} units has "
            f"{n_weights:,} weights{copies}. With {' and '.join(causes)} "
            f"training needs about {needed / 1e9:,.1f} GB of memory, but at most "
            f"{limit / 1e9:,.1f} GB can be had. Use fewer hidden units or features, "
            f"or a lower {' or '.join(each.partition('=')[0] for each in causes)}."
        )


def _memory_limit() -> int:
    """Find the lowest of the machine's, the container's and the process's limits."""
    limits = [_machine_limit()]
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(limit - size)
    return min(limits)


@cache  # Reading these files takes longer than training on a small chunk.
def _machine_limit() -> int:
    return min([int(psutil.virtual_memory().total), *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    """A process is killed at the limit of its own cgroup, or of any above it."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (own := Path(group.lstrip("/"))), *own.parents:
                with suppress(OSError, ValueError):  # No such file, or "max".
                    yield int((_CGROUPS / controllers / folder / name).read_text())
