"""What goes into the output of a transformer, and on what scale."""

from .._machines.density import EnergyBased

# Beside the input, the hidden units vary as much as one standardised column for every
# so many rows. With more, a classifier at its default penalty overfits on them.
_ROWS_PER_VARIANCE, _LEAST_VARIANCE, _MOST_VARIANCE = 600, 1.0, 14.0
# A flag that is seldom on says much alone, and hardly moves a hidden unit.
_RARE, _RARE_FLAGS_PER_UNIT = 0.05, 4


def hidden_variance(n_rows: int, n_layers: int) -> float:
    """Get the total variance to which each layer is scaled, if the input follows."""
    total = min(max(n_rows / _ROWS_PER_VARIANCE, _LEAST_VARIANCE), _MOST_VARIANCE)
    return total / max(n_layers, 1)


def passes_through(model: EnergyBased) -> bool:
    """Say whether the coded input follows the layers of a deep model.

    Hidden units keep what columns say together, and lose what one says alone. Pixels
    say little alone, and a stack that is narrower than its flags is meant to compress.
    """
    codec = model.codec
    if codec.reads_tables or not codec.has_only_flags:
        return codec.reads_tables
    are_rare = model.bottom.base_rates.mean() < _RARE
    most = sum(model.hidden_sizes) * (_RARE_FLAGS_PER_UNIT if are_rare else 1)
    return len(codec.owners) <= most
