import ast
import subprocess
import sys
from pathlib import Path

import skboltz

LAYERS = [
    "plotting",
    "_estimators",
    "_training",
    "_evaluation",
    "_inference",
    "_data",
    "_model",
    "_backend",
    "_messages",
]


def test_importing_loads_nothing_heavy():
    code = "import sys, skboltz; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "llvmlite", "torch", "dask", "matplotlib"} & set(loaded)


def test_imports_point_down_and_use_public_scikit_learn():
    root = Path(skboltz.__file__).parent
    for path in root.glob("*/**/*.py"):
        parts = path.relative_to(root).parts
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
