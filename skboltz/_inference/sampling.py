"""Drawing well-mixed rows from a network, by parallel tempering."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._backend import Array, Backend
from .._model.network import Network
from .._model.units import Clamp
from .origins import warped
from .tempering import Ladders, TemperedChains

# A few ladders run for a fifth of the steps, to learn how long the path is, and where.
_PILOT_RUNGS, _PILOT_LADDERS, _PILOT_SHARE = 16, 4, 0.2
# With rungs one standard deviation apart, about half of all swaps succeed.
_MIN_RUNGS, _MAX_RUNGS = 3, 64
_MAX_CHAINS = 1024
# A ladder gives a row after each such share of the steps that warmed it up.
_ROWS_PER_WARM_UP = 10
# Those rows are not quite independent, so there are few, while there is room.
_ROWS_PER_LADDER = 3
_RESPACINGS = 4


def draw_rows(
    ops: Backend,
    network: Network,
    rates: Sequence[Array],
    out: Array,
    n_steps: int,
    given: Array | None = None,
) -> None:
    """Fill ``out`` with visible states.

    ``given`` has values to hold fixed and NaN elsewhere, in one row or one for each.
    """
    # Rounding the weights would shift those of the modes, with nothing to correct it.
    network = network.fixed_on(ops)

    def warm_up(
        betas: Array, n_ladders: int, n_steps: int, first: int = 0
    ) -> tuple[Ladders, Callable[[int], None]]:
        rows = None
        if given is not None:
            rows = np.take(given, first + np.arange(n_ladders), axis=0, mode="wrap")
        return _warm_ladders(ops, network, rates, betas, n_ladders, n_steps, rows)

    betas = warped(np.linspace(0, 1, _PILOT_RUNGS), rates)
    pilot, _ = warm_up(betas, _PILOT_LADDERS, round(_PILOT_SHARE * n_steps))
    n_rungs = min(max(math.ceil(pilot.distances()[-1]) + 1, _MIN_RUNGS), _MAX_RUNGS)
    betas, most = pilot.even_betas(n_rungs), _MAX_CHAINS // n_rungs

    each_its_own = given is not None and len(given) > 1
    if not each_its_own:
        wanted = max(min(len(out), _PILOT_LADDERS), len(out) // _ROWS_PER_LADDER)
        most = min(most, wanted)
    for first in range(0, len(out), most):
        part = out[first : first + most]
        if each_its_own or not first:
            coldest = ops.zeros(*part.shape)
            ladders, run = warm_up(betas, len(part), n_steps, first)
        else:
            run(n_steps // _ROWS_PER_WARM_UP)
        ladders.take_coldest([coldest])
        part[...] = ops.fetch(coldest[: len(part)])


def _warm_ladders(
    ops: Backend,
    network: Network,
    rates: Sequence[Array],
    betas: Array,
    n_ladders: int,
    n_steps: int,
    given: Array | None,
) -> tuple[Ladders, Callable[[int], None]]:
    """Return ladders that have run for ``n_steps``, and the function to run them on."""
    clamp = None
    if given is not None:
        clamp = Clamp.from_missing(ops, np.tile(given, (len(betas), 1)))
    chains = TemperedChains(ops, network, rates, len(betas) * n_ladders, clamp)
    ladders = Ladders(ops, chains, betas)
    scan = ops.scanner(lambda _: ladders.sweep())

    def run(n_steps: int) -> None:
        scan(np.zeros((max(n_steps, 1), 1), np.uint8))

    for _ in range(_RESPACINGS):
        run(n_steps // (4 * _RESPACINGS))
        ladders.respace()
    run(3 * n_steps // 4)
    return ladders, run
