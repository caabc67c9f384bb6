"""The restricted Boltzmann machine for images and signals."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..._backend import Array, Windows
from ..._checks import check_auto_or_count, check_sizes
from ..._data.codecs.patches import Patches
from ..._data.decorrelation import Decorrelation
from ..._data.images import shape_of, windows_for
from ..._machines.convolutional import Convolutional, Sliding
from ..._recipes.base import START_ANEW, Recipe
from ..._recipes.convolutional import ConvolutionalRecipe, usual_width
from ..._training.options import Options
from ..._training.stages import ImageJob
from ..common.base import Call
from ..common.training_options import TrainingOptions
from ..common.transformer import Transformer, model_of


class ImageModel(Transformer):
    """The base of the models of images and signals."""

    image_shape: Any
    patch_size: Any
    pool_grid: Any
    image_shape_: tuple[int, ...]

    _takes_shards = _takes_images = True

    @abstractmethod
    def __skboltz_recipe__(self) -> ConvolutionalRecipe: ...

    @abstractmethod
    def __skboltz_model__(self) -> Sliding: ...

    @property
    def patch_size_(self) -> tuple[int, ...]:
        return tuple(model_of(self).codec.windows.patch[-len(self.image_shape_) :])

    @property
    def pool_grid_(self) -> tuple[int, ...]:
        return tuple(model_of(self).codec.windows.grid[-len(self.image_shape_) :])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """All pixels have one range, which is saved once."""
        state = super().__getstate__()
        if "input_range_" in state:
            state["input_range_"] = self.input_range_[:, :1].copy()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "input_range_" in state:
            shape = 2, self.n_features_in_
            self.input_range_ = np.broadcast_to(self.input_range_, shape)

    def _windows(self, fitted: Windows | None = None) -> Windows:
        """Check the options of the geometry; "auto" keeps what was ``fitted``."""
        patch = check_sizes(self.patch_size, "patch_size", "auto", 2)
        grid = check_sizes(self.pool_grid, "pool_grid", "auto", 2)
        if fitted:
            n_sides = len(self.image_shape_)
            patch = patch or fitted.patch[-n_sides:]
            grid = grid or fitted.grid[-n_sides:]
        return windows_for(self.image_shape_, self.n_features_in_, patch, grid)

    def _learn(self, call: Call) -> None:
        given = check_sizes(self.image_shape, "image_shape", None, 3)
        if not call.resume or given:
            self.image_shape_ = shape_of(call.item_shape or call.X.shape[1:], given)
        fitted = model_of(self).codec.windows if call.resume else None
        if fitted and fitted != self._windows(fitted):
            raise ValueError(
                "image_shape, patch_size or pool_grid has changed since the model "
                f"was trained. {START_ANEW}"
            )
        super()._learn(call)

    def _job(self, recipe: Recipe, before: Sliding | None, call: Call) -> ImageJob:
        job = super()._job(recipe, before, call)
        return ImageJob.of(job, before.layers[0] if before else None)


@dataclass(eq=False, repr=False)
class ConvolutionalRBM(TrainingOptions, ImageModel):
    """Filters that all places of an image or a signal share, and then pooling.

    X is a stack of shape (n_samples, height, width) or (n_samples, height, width,
    channels), or flat rows, on any scale. The filters are the hidden units of a
    Gaussian RBM, which learns from patches of even contrast that have been whitened.

    `transform` rectifies each unit's field and minus its field at every place, at a
    threshold that its bias sets, and averages both over a grid of overlapping cells.
    The features are the roots of those means, cell after cell, centred and partly
    whitened for a linear model. They are float32 unless X is float64.

    The first four options are the ones most often changed.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Number of filters. "auto" is 4 for each value of a patch, or 8 if it has several
        channels, from 96 to 384.
    image_shape : int or tuple of int, default=None
        For flat rows: (height, width), (height, width, channels), or one number for a
        signal of that length. By default they are square images if their width is a
        square, and otherwise signals. With one number, X may also be a stack of shape
        (n_samples, length, channels).
    patch_size : int, pair of int or "auto", default="auto"
        The sides of a filter. "auto" is 6, down to 4 for small colour images, or 16 for
        a signal; and at most half a side.
    pool_grid : int, pair of int or "auto", default="auto"
        The cells along each side. "auto" is 6, or 4 for colour, or 8 for a signal.
        With 1 the features say what is in an image, but not where.
    learning_rate, batch_size, n_iter, algorithm, n_gibbs_steps, n_temperatures, \
optimizer, momentum, schedule, l1_decay, l2_decay, sparsity_target, sparsity_cost, \
dropout, center, shuffle, early_stopping, validation_fraction, n_iter_no_change, \
warm_start, device, verbose, random_state
        As on `BernoulliRBM`, for rows that are patches: each fit or chunk draws up to
        60,000. The defaults of ``algorithm``, ``l2_decay`` and ``sparsity_target``
        differ.

    Attributes
    ----------
    image_shape_ : tuple of int
        How a row was read. One number means a signal.
    patch_size_, pool_grid_ : tuple of int
        What those options resolved to, with one number for a signal.
    filters_ : ndarray of shape (n_components, height, width, n_channels)
        The weights on the pixels of a normalised patch. A signal's have no height.
    components_ : ndarray of shape (n_components, n_values_in_a_patch)
        The weights on a whitened patch.
    intercept_hidden_, intercept_visible_, precision_ : ndarray
        The rest of that RBM, as on `GaussianRBM`.
    input_range_ : ndarray of shape (2, n_features)
        The mean of all pixels, and that plus their standard deviation.
    n_features_in_ : int
        The number of values in an image.
    history_, learning_rate_, batch_size_, n_iter_, random_state_, feature_names_in_
        As on `GaussianRBM`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import ConvolutionalRBM
    >>> images = load_digits().images
    >>> rbm = ConvolutionalRBM(16, pool_grid=2, n_iter=1, random_state=0).fit(images)
    >>> rbm.filters_.shape, rbm.transform(images).shape
    ((16, 4, 4, 1), (1797, 128))
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    image_shape: Any = None
    patch_size: Any = "auto"
    pool_grid: Any = "auto"
    algorithm: str = "cd"
    l2_decay: float = 0.001
    sparsity_target: float | None = 0.02
    sparsity_cost: float = 1.0
    dropout: float = 0.0

    @property
    def filters_(self) -> Array:
        model = model_of(self)
        filters: Array = model.codec.whitening @ self.components_.T
        return filters.T.reshape(len(self.components_), *self.patch_size_, -1)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name each feature by its filter and its cell, as "convolutionalrbm7_0_2".

        The feature of minus that filter is "convolutionalrbm7-_0_2".

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the names seen in `fit`.

        Returns
        -------
        feature_names_out : ndarray of str objects
        """
        filters = super().get_feature_names_out(input_features)
        names = [
            f"{name}{sign}"
            for sign in ["", "-"][: model_of(self).n_signs]
            for name in filters
        ]
        cells = ["_".join(map(str, cell)) for cell in np.ndindex(self.pool_grid_)]
        return np.array([f"{name}_{cell}" for cell in cells for name in names], object)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "mixing" in (found := state.get("_decorrelation", {})):  # Format 3.
            found = Decorrelation.of_mixing(**found)._asdict()
            state = state | {"_decorrelation": found, "_threshold_share": None}
        super().__setstate__(state)

    def __skboltz_recipe__(self) -> ConvolutionalRecipe:
        windows = self._windows()
        size = check_auto_or_count(self.n_components, "n_components")
        return ConvolutionalRecipe(
            sizes=[usual_width(windows) if size == "auto" else size],
            layers=[Options.of(self)],
            codec=Patches,
            codec_options={"windows": windows},
            **self._recipe_fields("n_components"),
        )

    def __skboltz_model__(self) -> Convolutional:
        biases = [self.intercept_visible_, self.intercept_hidden_]
        return Convolutional(
            decorrelation=Decorrelation(**self._decorrelation),
            threshold_share=self._threshold_share,
            **self._network_fields([self.components_.T], biases),
        )

    def __skboltz_hold__(self, model: Convolutional) -> None:
        super().__skboltz_hold__(model)
        self._hold_rbm(model)
        self._decorrelation = model.decorrelation._asdict()
        self._threshold_share: float | None = model.threshold_share
