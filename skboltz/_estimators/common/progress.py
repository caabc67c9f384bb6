"""What ``verbose`` shows: a bar on a terminal or in a notebook, else plain lines."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import TYPE_CHECKING

from ..._training.loop.journal import Figures, Hooks, Preview

if TYPE_CHECKING:
    from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 2
_BAR = "{desc} {bar} {n_fmt}/{total_fmt} {unit}{postfix}, {remaining} left"


@contextmanager
def show_training(speaker: str, stage: str, n_epochs: int) -> Iterator[Hooks]:
    """Listen to a stage. An RBM's plain lines are worded as scikit-learn's."""
    title = f"[{speaker}] {stage[0].upper()}{stage[1:]}:" if stage else f"[{speaker}]"
    bar, started = _new_bar(title, n_epochs, "epochs"), 0.0

    def begin() -> None:
        nonlocal started
        started = perf_counter()

    def end(figures: Figures, _: Preview) -> bool:
        scores = _describe(figures)
        if bar is None:
            time = f"time = {perf_counter() - started:.2f}s"
            line = ", ".join([f"Iteration {figures['epoch']}", *scores, time])
            print(f"{title} {line}", flush=True)
        else:
            bar.set_postfix_str("".join(scores[-1:]), refresh=False)
            bar.update()
        return False

    try:
        yield Hooks(begin, end)
    finally:
        if bar is not None:
            bar.close()


@contextmanager
def show_annealing(speaker: str) -> Iterator[Callable[[str, int, int], None]]:
    """Make the ``report`` of an annealing `Path`."""
    bar, printed = None, perf_counter()

    def report(direction: str, done: int, n_steps: int) -> None:
        nonlocal bar, printed
        title = f"[{speaker}] {direction}:"
        if not done:
            bar = _new_bar(title, n_steps, "steps")
        elif bar is not None:
            bar.update(done - bar.n)
            if done == n_steps:
                bar.close()
        elif perf_counter() - printed >= _SECONDS_BETWEEN_LINES:
            print(f"{title} step {done} of {n_steps}", flush=True)
            printed = perf_counter()

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()


def _new_bar(title: str, total: int, unit: str) -> "tqdm | None":
    """Open a bar, unless the output goes to a file, a pipe or a logger."""
    # Imported only now, since it warns in a notebook that lacks ipywidgets.
    from tqdm.auto import tqdm

    if not hasattr(sys.stdout, "isatty"):
        return None
    style = {"unit": unit, "bar_format": _BAR}
    bar = tqdm(desc=title, total=total, file=sys.stdout, disable=None, **style)
    return None if bar.disable else bar


def _describe(figures: Figures) -> list[str]:
    """Word the best score there is for the training rows, and any for held-out ones."""
    wordings = {
        "loss": "loss = {:.4f}",
        "pseudo_likelihood": "pseudo-likelihood = {:.2f}",
        "reconstruction_error": "reconstruction error = {:.4f}",
    }
    scores = [
        text.format(figures[name]) for name, text in wordings.items() if name in figures
    ][:1]
    if "validation_score" in figures:
        scores.append(f"validation score = {figures['validation_score']:.3f}")
    return scores
