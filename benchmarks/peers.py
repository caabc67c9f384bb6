"""Training with other RBM libraries, where they are installed."""

import logging
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

Trainer = Callable[..., None]


def installed() -> dict[str, Trainer]:
    trainers = {"learnergy": _learnergy, "rbms": _rbms}
    return {name: train for name, train in trainers.items() if find_spec(name)}


def _learnergy(
    X: np.ndarray, n_hidden: int, batch_size: int, n_epochs: int, device: str = "cpu"
) -> None:
    import torch
    from learnergy.models.bernoulli import RBM

    logging.disable(logging.INFO)
    data = torch.from_numpy(X).to(device)
    dataset = torch.utils.data.TensorDataset(data, torch.zeros(len(X)))
    RBM(X.shape[1], n_hidden, use_gpu=device == "cuda").fit(
        dataset, batch_size, n_epochs
    )


def _rbms(
    X: np.ndarray, n_hidden: int, batch_size: int, n_epochs: int, device: str = "cpu"
) -> None:
    """Run its PCD-1 update, without the checkpoint files that its trainer writes."""
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.training.pcd import fit_batch_pcd

    data = torch.from_numpy(X).to(device)
    weights = torch.ones(batch_size, device=device)
    start = 0.01 * torch.randn(X.shape[1], n_hidden, device=device)
    model = BBRBM(start, start.new_zeros(X.shape[1]), start.new_zeros(n_hidden))
    model.init_grad()
    chains = model.init_chains(batch_size)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, maximize=True)
    with torch.no_grad():
        for _ in range(n_epochs):
            for batch in torch.randperm(len(X), device=device).split(batch_size):
                optimizer.zero_grad(set_to_none=False)
                rows = data[batch], weights[: len(batch)]
                chains, _ = fit_batch_pcd(rows, chains, model, 1, 1.0)
                optimizer.step()
