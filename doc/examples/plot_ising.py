"""
Fitting an Ising model
======================

With no hidden units, :class:`~skboltz.BoltzmannMachine` is an Ising model. It tells
direct couplings from the correlations that they cause further away.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax

from skboltz import BoltzmannMachine

# %%
# Twelve spins in a ring, each coupled to its two neighbours. There are few enough
# states to draw from the exact distribution.

rng = np.random.default_rng(0)
ring = np.roll(np.diag(rng.choice([-0.8, 0.8], 12)), 1, axis=1)
couplings = ring + ring.T
states = np.array(list(product([-1, 1], repeat=12)))
chances = softmax(np.sum(states @ couplings * states, axis=1) / 2)
spins = rng.choice(states, 10_000, p=chances)

# %%
# The machine's weights are for states of 0 and 1. Between spins of -1 and +1 the
# couplings are a quarter as large.

ising = BoltzmannMachine(0, random_state=0).fit(spins > 0)
fitted = ising.weights_ / 4
print(f"Largest error of a coupling: {abs(fitted - couplings).max():.3f}")
print(f"Log-likelihood: {chances @ ising.log_likelihood(states > 0):.3f}")
print(f"Best possible:  {chances @ np.log(chances):.3f}")

panels = {
    "True couplings": couplings,
    "Correlations": np.corrcoef(spins.T) - np.eye(12),
    "Fitted couplings": fitted,
}
figure, axes = plt.subplots(1, 3, figsize=(9, 3), layout="constrained")
for ax, (title, matrix) in zip(axes, panels.items(), strict=True):
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    ax.set(title=title, xticks=[], yticks=[])
figure.colorbar(image, ax=axes, shrink=0.8)
plt.show()
