"""What the fit of a replicated softmax does."""

from dataclasses import dataclass

from .._checks import is_auto
from .._machines.base import Model
from .._training.options import Options
from .._training.stages import Balance, RemoveSpuriousModes, Shrink, Stage
from .base import START_ANEW
from .likelihood import balancing_budget, is_balanced
from .rbm import RBMRecipe
from .summary import Summary

# So few units are meant as a density, and more of them for features.
_FEW_UNITS = 64
# Times the square of their number, this keeps many units from adding up to one mode.
_DECAY = 8e-7


@dataclass(frozen=True, kw_only=True)
class TextRecipe(RBMRecipe):
    def check_kept(self, model: Model) -> None:
        super().check_kept(model)
        if vars(model.codec)["log_counts"] != self.codec_options["log_counts"]:
            raise ValueError(
                f"log_counts has changed since the model was trained. {START_ANEW}"
            )

    def _corrections(self, options: Options, data: Summary) -> list[Stage]:
        """CD leaves weights too large for a density; a refit would take far longer."""
        if not is_balanced(options, data):
            return []
        first: Stage = Shrink(options=options, kept_share=0.7, refits=False)
        budget = balancing_budget(options, data, self.sizes, for_features=False)
        if budget and (options.algorithm != "cd" or "balance" not in options.auto):
            first = Balance(options=options, budget=budget)
        return [first, RemoveSpuriousModes(options=options)]


def text_options(estimator: object, size: int, log_counts: bool) -> Options:
    """Check the options, of which ``algorithm`` and ``l2_decay`` may be "auto" too.

    Spurious modes would take all the mass of long documents, and tempering finds them.
    """
    is_density = not log_counts or size <= _FEW_UNITS
    chosen = {
        "algorithm": "pt" if is_density and not vars(estimator)["dropout"] else "cd",
        "l2_decay": is_density * _DECAY * size**2,
    }
    chosen = {k: v for k, v in chosen.items() if is_auto(getattr(estimator, k))}
    return Options.of(estimator, **chosen)
