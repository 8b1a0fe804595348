"""Figures on the style of a checkout's source.

python benchmarks/style.py [CHECKOUT]
"""

import argparse
import ast
from collections import defaultdict
from pathlib import Path
from statistics import median

PACKAGES = ("evaluation", "tasks", "flows")
FRAGMENT = 70  # lines
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def docstring_lines(node: ast.AST) -> int:
    if not isinstance(node, DOCUMENTED) or ast.get_docstring(node) is None:
        return 0
    docstring = node.body[0]
    return (docstring.end_lineno or docstring.lineno) - docstring.lineno + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", nargs="?", type=Path, default=Path(__file__).parents[1])
    checkout = parser.parse_args().checkout

    lengths, conditionals, documented = [], 0, 0
    homes = defaultdict(list)
    for path in sorted(path for package in PACKAGES for path in (checkout / package).rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        lengths.append(len(source.splitlines()))
        for node in ast.walk(ast.parse(source)):
            conditionals += isinstance(node, ast.IfExp)
            documented += docstring_lines(node)
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(path.relative_to(checkout).as_posix())

    lines = sum(lengths)
    # A file of one line only names a package.
    modules = [length for length in lengths if length > 1]
    ambiguous = {name: paths for name, paths in sorted(homes.items()) if len(paths) > 1}
    figures = {
        "Median lines in a file": f"{median(modules):.0f}",
        "Conditional expressions per 1,000 lines": f"{1000 * conditionals / lines:.0f}",
        "Share of lines in docstrings": f"{documented / lines:.0%}",
        "Source lines": f"{lines:,}",
        f"Files under {FRAGMENT} lines": str(sum(length < FRAGMENT for length in modules)),
        "Class names with more than one definition": str(len(ambiguous)),
    }
    print("| | truegauge |\n| --- | --- |")
    for name, figure in figures.items():
        print(f"| {name} | {figure} |")
    for name, paths in ambiguous.items():
        print(f"\n{name}: {', '.join(paths)}", end="")
    print()


if __name__ == "__main__":
    main()
