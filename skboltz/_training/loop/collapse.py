"""The warning of a training that has gone wrong."""

from sklearn.exceptions import ConvergenceWarning

from ..._messages import warn
from ..options import Options


def warn_of_collapse(symptom: str, options: Options, is_idle: bool = False) -> None:
    """Name the options that may be the cause; an idle model has learned too little."""
    slower = f"a lower learning_rate (now {options.learning_rate:g})"
    remedies = ["a higher learning_rate or n_iter" if is_idle else slower]
    if options.l1_decay:
        remedies.append("less l1_decay")
    if options.l2_decay and "l2_decay" not in options.auto:
        remedies.append("less l2_decay")
    if options.sparsity_target is not None:
        remedies.append("a higher sparsity_target")
    if not options.center:
        remedies.append("center=True")
    advice = ", or ".join(remedies)
    warn(f"Training collapsed: {symptom}. Try {advice}.", ConvergenceWarning)


def is_ruined(loss: float, blind_loss: float) -> bool:
    """Compare with a model that ignores its input. Noise stays well under this."""
    return loss > 1.5 * blind_loss
