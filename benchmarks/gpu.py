"""Training through PyTorch, beside the other libraries on the same device."""

from functools import partial
from pathlib import Path

import numpy as np
import peers
import torch
from common import load, race, run_sections

from skboltz import BernoulliRBM

SIZES = [(4096, 1024), (500, 100)]


def ours(
    X: np.ndarray, n_hidden: int, batch_size: int, n_epochs: int, device: str
) -> None:
    device = "torch-cpu" if device == "cpu" else device
    BernoulliRBM(
        n_hidden, batch_size=batch_size, n_iter=n_epochs, balance=False, device=device
    ).fit(X)


def compare(X: np.ndarray, n_epochs: int, device: str) -> None:
    def run(train: peers.Trainer, *sizes: int) -> None:
        train(X, *sizes, n_epochs, device)
        if device == "cuda":
            torch.cuda.synchronize()

    trainers = {"skboltz": ours, **peers.installed()}
    for sizes in SIZES:
        times = race(
            {name: partial(run, train, *sizes) for name, train in trainers.items()}
        )
        own = times.pop("skboltz")
        ratios = ", ".join(f"{name} {time / own:.2f}x" for name, time in times.items())
        print(f"{sizes}: {own:.2f} s; {ratios}", flush=True)


def thresholded(folder: Path, n_rows: int) -> np.ndarray:
    return (load(folder, "mnist")["train"][:n_rows] > 127).astype(np.float32)


def cuda(folder: Path) -> None:
    """30 epochs of 25,600 rows; the others' times as multiples of ours"""
    if not torch.cuda.is_available():
        raise SystemExit(
            "PyTorch finds no CUDA GPU. The section 'rehearsal' needs none."
        )
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    compare(thresholded(folder, 25_600), 30, "cuda")


def rehearsal(folder: Path) -> None:
    """the same calls on PyTorch's CPU device, too briefly for the times to mean much"""
    compare(thresholded(folder, 25_600)[:1024], 1, "cpu")


if __name__ == "__main__":
    run_sections(__doc__, [cuda, rehearsal])
