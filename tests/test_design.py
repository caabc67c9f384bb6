"""The rules of the design that ruff does not hold."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import skboltz

ROOT = Path(skboltz.__file__).parent
LAYERS = [
    "onnx",
    "plotting",
    "_estimators",
    "_recipes",
    "_training",
    "_machines",
    "_evaluation",
    "_inference",
    "_data",
    "_model",
    "_backend",
    "_checks",
    "_messages",
]


def test_importing_loads_nothing_heavy():
    code = "import sys, skboltz; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"numba", "llvmlite", "torch", "dask", "matplotlib", "onnx", "skl2onnx"}
    assert not heavy & set(loaded)


def test_imports_point_down_and_use_public_scikit_learn():
    for path in ROOT.glob("*/**/*.py"):
        parts = path.relative_to(ROOT).parts
        for node in ast.walk(ast.parse(path.read_text())):
            if not isinstance(node, ast.ImportFrom):
                continue
            names = [
                *(node.module or "").split("."),
                *(each.name for each in node.names),
            ]
            if node.level == len(parts):
                assert LAYERS.index(names[0]) > LAYERS.index(parts[0]), path
            elif names[0] == "sklearn":
                assert not any(name.startswith("_") for name in names), path


def test_folders_are_small():
    for top in ROOT, Path(__file__).parent:
        assert max(Counter(path.parent for path in top.rglob("*.py")).values()) <= 16


def test_an_estimator_has_at_most_four_bases_of_ours():
    # The first is scikit-learn's, and the others only have some options.
    mixins = {"CallbackSupportMixin", "TableOptions", "TrainingOptions"}
    for name in skboltz.__all__:
        bases = getattr(getattr(skboltz, name), "__mro__", ())[1:]
        ours = {each.__name__ for each in bases if "skboltz" in each.__module__}
        assert len(ours - mixins) <= 4, name


def test_only_units_codecs_and_recipes_ask_what_kind_they_have():
    kinds = r"(\w*Units|UnitInterval|Standard|Shards)\b"
    asks = re.compile(
        rf"(isinstance|issubclass)\([^)]*{kinds}|( is| is not|==|!=) {kinds}"
        r"|\bis_(real|gaussian|binary|coupled)\b"
        r"""|(==|!=) "(bernoulli|gaussian)"|hasattr\([^)]*precision"""
    )
    for path in ROOT.rglob("*.py"):
        if path.parent.name not in ("units", "codecs", "_recipes"):
            assert not asks.search(path.read_text()), path
