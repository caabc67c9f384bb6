"""The record of a fit, who listens to it, and its memory of Ctrl-C."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ..._machines.base import Figures as Figures

Result = TypeVar("Result")
# Builds the attributes that the estimator would have if training ended now.
Preview: TypeAlias = Callable[[], dict[str, object]] | None
Assemble: TypeAlias = Callable[[Any], Any] | None


class Hooks(NamedTuple):
    """What a listener does around each epoch; ``end`` may return True, to stop."""

    begin: Callable[[], object]
    end: Callable[[Figures, Preview], bool]


# Is told a stage's name and its number of epochs, and lasts as long as the stage.
Listener: TypeAlias = Callable[[str, int], AbstractContextManager[Hooks]]


class Journal:
    """Collects each epoch's figures, and passes them on to a ``parent``.

    ``assemble`` makes the parent's result so far from that of this part of the fit;
    without it, the listeners here and above get no preview. Once a fit is interrupted,
    its stages train no further but still give a whole model.
    """

    def __init__(
        self,
        history: list[Figures] | None = None,
        listeners: Sequence[Listener] = (),
        parent: "Journal | None" = None,
        stage: str | None = None,
        assemble: Assemble = None,
    ) -> None:
        self.history = list(history or [])
        self._listeners, self._stage, self._assemble = listeners, stage, assemble
        self._ancestors: list[Journal] = parent._line if parent else []
        self._is_interrupted = self._is_aside = False
        # Whether a listener has ended a run of epochs in this part of the fit.
        self.is_stopped = False

    def __getstate__(self) -> dict[str, object]:
        """Leave the listeners behind, when a class is fitted in another process."""
        return vars(self) | {"_listeners": (), "_assemble": None}

    @property
    def _line(self) -> list["Journal"]:
        return [self, *self._ancestors]

    def for_stage(self, stage: str | None, assemble: Assemble = None) -> "Journal":
        return Journal(parent=self, stage=stage, assemble=assemble)

    def for_aside(self, assemble: Assemble) -> "Journal":
        """Begin a stage that listeners hear of, and that no history keeps."""
        aside = self.for_stage(None, assemble)
        aside._is_aside = True
        return aside

    @contextmanager
    def stage(self, n_epochs: int, result: Callable[[], Any]) -> Iterator[Hooks]:
        """Get the hooks for a run of epochs, whose model so far is ``result()``."""
        names = [each._stage for each in reversed(self._line) if each._stage]
        with ExitStack() as stack:
            hooks = [
                (stack.enter_context(listener(", ".join(names), n_epochs)), preview)
                for listener, preview in (self._audience(result) if n_epochs else [])
            ]

            def end(figures: Figures, _: Preview = None) -> bool:
                self._record(figures)
                stops = [each.end(figures, preview) for each, preview in hooks]
                for journal in self._line if any(stops) else []:
                    journal.is_stopped = True
                return any(stops)

            yield Hooks(lambda: [each.begin() for each, _ in hooks], end)

    def _audience(self, preview: Preview) -> Iterator[tuple[Listener, Preview]]:
        """Pair each listener with a preview of the model whose fit it listens to."""
        for journal in self._line:
            assemble = journal._assemble
            preview = preview and assemble and partial(_assembled, assemble, preview)
            for listener in journal._listeners:
                yield listener, preview

    @property
    def is_interrupted(self) -> bool:
        return self._line[-1]._is_interrupted

    def note_interruption(self) -> None:
        """Remember a first Ctrl-C; a second one ends the fit at once."""
        if self.is_interrupted:
            raise KeyboardInterrupt
        self._line[-1]._is_interrupted = True

    def run_to_completion(self, stage: Callable[[], Result]) -> Result:
        """Run a stage, and after Ctrl-C once more, when it will skip the training."""
        try:
            return stage()
        except KeyboardInterrupt:
            self.note_interruption()
            return stage()

    def _record(self, figures: Figures) -> None:
        for journal in [] if self._is_aside else self._line:
            if journal._stage is not None:
                figures = {"stage": journal._stage, **figures}
            journal.history.append(figures)


def _assembled(assemble: Callable[[Any], Any], part: Callable[[], object]) -> Any:
    return assemble(part())
