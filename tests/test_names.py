"""One word stands for one thing."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = ("engine", "jointpls", "app", "worker", "migrations")


def test_no_class_name_is_defined_twice():
    places = defaultdict(list)
    for path in (each for top in SOURCES for each in sorted((ROOT / top).rglob("*.py"))):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert "Result" in places
    assert not {name: paths for name, paths in places.items() if len(paths) > 1}
