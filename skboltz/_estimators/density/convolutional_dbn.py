"""Two convolutional RBMs, one on the other."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..._backend import Array
from ..._checks import check_sizes
from ..._data.codecs.patches import Patches
from ..._machines.convolutional import ConvolutionalStack, Maps
from ..._recipes.convolutional import ConvolutionalRecipe, usual_widths
from ..._training.options import LAYER_OPTIONS, Options
from ..common.transformer import holding, model_of, recipe_of
from .convolutional_rbm import ConvolutionalRBM, ImageModel
from .deep import PerLayer


@dataclass(eq=False, repr=False)
class ConvolutionalDBN(ImageModel):
    """Two layers of shared filters; the second finds arrangements of the first's.

    It takes what `ConvolutionalRBM` takes, and its first layer is one. That layer is
    also pooled on a grid twice as fine, and projected onto its 48 main axes. The second
    layer is a `ConvolutionalRBM` of those maps, with patches of 2 x 2 cells and a grid
    half as fine as the first's. `transform` gives the features of both layers.

    The first four options are the ones most often changed.

    Parameters
    ----------
    hidden_layer_sizes : pair of int or "auto", default="auto"
        The filters of each layer. "auto" is two thirds of what a `ConvolutionalRBM`
        would have, and four times that.
    image_shape : int or tuple of int, default=None
        For flat rows, the shape of an image. For signals, their length.
    pool_grid : int, pair of int or "auto", default="auto"
        The cells along each side, over which the first layer is averaged. Fewer cells
        give fewer features, which depend less on where things lie.
    patch_size : int, pair of int or "auto", default="auto"
        The sides of the first layer's filters, as on `ConvolutionalRBM`.
    learning_rate, batch_size, n_iter, algorithm, optimizer, l2_decay, sparsity_target
        As on `ConvolutionalRBM`. Each is one value for both layers, or a pair.
    warm_start, device, verbose, random_state
        As on `BernoulliRBM`.

    Attributes
    ----------
    rbms_ : list of ConvolutionalRBM
        The two layers. The second takes maps, not images.
    n_iter_ : int
        Epochs of the layer that had most.
    history_ : list of dict
        The layers' histories, with ``stage`` set to "layer 1" and "layer 2".
    image_shape_, patch_size_, pool_grid_, filters_, input_range_, n_features_in_, \
stages_, random_state_, feature_names_in_
        The first layer's, as on `ConvolutionalRBM`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import ConvolutionalDBN
    >>> images = load_digits().images
    >>> dbn = ConvolutionalDBN((8, 16), pool_grid=2, n_iter=1, random_state=0)
    >>> dbn.fit_transform(images).shape  # 2 x 2 cells of 16 channels, and 1 of 32.
    (1797, 96)
    """

    hidden_layer_sizes: tuple[int, int] | str = "auto"
    _: KW_ONLY
    image_shape: Any = None
    patch_size: Any = "auto"
    pool_grid: Any = "auto"
    learning_rate: PerLayer[float | str] = "auto"
    batch_size: PerLayer[int | str] = "auto"
    n_iter: PerLayer[int | str] = "auto"
    algorithm: PerLayer[str] = "cd"
    optimizer: PerLayer[str] = "sgd"
    l2_decay: PerLayer[float] = ConvolutionalRBM.l2_decay
    sparsity_target: PerLayer[float | None] = ConvolutionalRBM.sparsity_target
    warm_start: bool = False
    device: str = "cpu"
    verbose: int = 0
    random_state: Any = None

    @property
    def filters_(self) -> Array:
        return self.rbms_[0].filters_

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name each feature by layer, filter and cell, as "convolutionaldbn2_7-_0_1".

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the names seen in `fit`.

        Returns
        -------
        feature_names_out : ndarray of str objects
        """
        self._input_names(input_features)
        names = [
            name.replace("convolutionalrbm", f"convolutionaldbn{layer}_")
            for layer, rbm in enumerate(self.rbms_, start=1)
            for name in rbm.get_feature_names_out()
        ]
        return np.array(names, object)

    def __skboltz_recipe__(self) -> ConvolutionalRecipe:
        windows = self._windows()
        sizes = check_sizes(self.hidden_layer_sizes, "hidden_layer_sizes", "auto", 2)
        if sizes is not None and len(sizes) != 2:
            raise ValueError(
                f"hidden_layer_sizes must be 'auto' or a pair; got {sizes}. For one "
                "layer, use skboltz.ConvolutionalRBM."
            )
        layers = Options.by_layer(self, 2)
        return ConvolutionalRecipe(
            sizes=list(sizes or usual_widths(windows)),
            layers=[each.having(auto=each.auto | {"schedule"}) for each in layers],
            codec=Patches,
            codec_options={"windows": windows},
            **self._recipe_fields("hidden_layer_sizes"),
        )

    def __skboltz_model__(self) -> ConvolutionalStack:
        first, second = map(model_of, self.rbms_)
        fields = self._model_fields(first.codec, self.rbms_[0].intercept_hidden_)
        maps = Maps(**self._maps)
        return ConvolutionalStack(first=first, maps=maps, second=second, **fields)

    def __skboltz_hold__(self, model: ConvolutionalStack) -> None:
        super().__skboltz_hold__(model)
        self.rbms_: list[ConvolutionalRBM] = []
        layers = recipe_of(self).layers
        names = [name for name in LAYER_OPTIONS if hasattr(self, name)]
        for rbm, options in zip(model.layers, layers, strict=True):
            windows, n_sides = rbm.codec.windows, min(len(self.image_shape_), 2)
            of_maps = windows.image if n_sides == 2 else windows.image[1:2]
            shape = of_maps if self.rbms_ else self.image_shape_
            blank = ConvolutionalRBM(
                *rbm.hidden_sizes,
                image_shape=shape,
                patch_size=windows.patch[-n_sides:],
                pool_grid=windows.grid[-n_sides:],
                device=options.device,
            ).set_params(**{name: options.as_given(name) for name in names})
            blank.image_shape_ = shape
            self.rbms_.append(holding(blank, rbm))
        self._maps: dict[str, Any] = dict(vars(model.maps))
        self.n_iter_ = max(rbm.n_iter_ for rbm in self.rbms_)
        self._hold_input(model)
