"""What the fit of a replicated softmax does."""

from dataclasses import dataclass

from .._training.options import Options
from .._training.stages import RemoveSpuriousModes, Stage
from .shallow import RBMRecipe
from .summary import Summary

# So few units are meant as a density, and more of them for features.
_FEW_UNITS = 64
# Times the square of their number, this keeps many units from adding up to one mode.
_DECAY = 8e-7


@dataclass(frozen=True, kw_only=True)
class TextRecipe(RBMRecipe):
    def stages(self, data: Summary) -> list[Stage]:
        (train,) = super().stages(data)
        if train.options.balance:
            return [train, RemoveSpuriousModes(options=train.options)]
        return [train]


def text_options(estimator: object, size: int, log_counts: bool) -> Options:
    """Check the options, of which ``algorithm`` and ``l2_decay`` may be "auto" too.

    Spurious modes would take all the mass of long documents, and tempering finds them.
    """
    is_density = not log_counts or size <= _FEW_UNITS
    chosen = {
        "algorithm": "pt" if is_density and not vars(estimator)["dropout"] else "cd",
        "l2_decay": is_density * _DECAY * size**2,
    }
    chosen = {k: v for k, v in chosen.items() if str(getattr(estimator, k)) == "auto"}
    return Options.of(estimator, **chosen)
