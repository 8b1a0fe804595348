"""Finds the code that a model needs, and copies it. Installed libraries are pinned and not copied."""

import ast
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import invalidate_caches
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePosixPath

import truegauge
from truegauge.config.project import Settings
from truegauge.data.schema import Schema
from truegauge.errors import InputError
from truegauge.frozen import Code
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import BUILT_IN, default_recipes

SCORING_MODULE = "truegauge.models.serving"
_LARGEST_DATA_FILE = 50_000_000

# For the first part of a module's name, the folder that it is copied from, or None to leave it.
Homes = Callable[[str], Path | None]


def frozen_recipes(settings: Settings, schema: Schema, folder: Path) -> list[Recipe]:
    """The candidates, with the user's own importable from a copy of their code as it is now."""
    recipes = default_recipes(settings.selection, schema, settings.search.spaces)
    return [with_frozen_code(recipe, folder) for recipe in recipes]


def with_frozen_code(recipe: Recipe, folder: Path) -> Recipe:
    code = freeze(recipe.candidate, folder)
    if code is None:
        return recipe
    code.install()
    return recipe.model_copy(update={"code": code.package})


def freeze(candidate: str, folder: Path) -> Code | None:
    """None for a candidate that is built in, installed or nowhere to be found."""
    if candidate in BUILT_IN or not {":", "."} & set(candidate):
        return None
    invalidate_caches()
    files = _collect(candidate.partition(":")[0], cache(lambda top: _users_home(top, folder)))
    return Code.of(files) if files else None


@cache
def scoring_code() -> Code:
    """Our own typing and scoring, to travel with each model in MLflow."""
    home = Path(truegauge.__file__).parents[1]
    return Code.of(_collect(SCORING_MODULE, {"truegauge": home}.get))


def libraries(code: Code) -> set[str]:
    """The top-level packages that frozen code imports from outside itself."""
    sources = {path: source for path, source in code.files.items() if path.endswith(".py")}
    imported = {name for path, source in sources.items() for name in _imports(_parse(path, source), path)}
    return {name.partition(".")[0] for name in imported} - top_modules(code)


def top_modules(code: Code) -> set[str]:
    return {PurePosixPath(path).parts[0].removesuffix(".py") for path in code.files if path.endswith(".py")}


def holds_libraries(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))


def _users_home(top: str, folder: Path) -> Path | None:
    if top in sys.stdlib_module_names or top.startswith("truegauge") or not top.isidentifier():
        return None
    home = None
    with suppress(ImportError, ValueError):
        if spec := find_spec(top):
            home = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or "")).parent
    if home is not None and holds_libraries(home):
        return None
    if (folder / f"{top}.py").is_file() or any((folder / top).rglob("*.py")):
        home = folder
    compiled = tuple(EXTENSION_SUFFIXES)
    if home is None or any(file.name.endswith(compiled) for file in (home / top).rglob("*")):
        return None
    return home


def _collect(module: str, homes: Homes) -> dict[str, bytes]:
    """A module's file, and those of all that it imports, also inside functions."""
    files: dict[str, bytes] = {}
    wanted = [module]
    while wanted:
        name = wanted.pop()
        home = homes(name.partition(".")[0])
        if home is None:
            continue
        for file in _files_on_the_way(name, home):
            path = file.relative_to(home).as_posix()
            if path not in files:
                files[path] = file.read_bytes()
                tree = _parse(path, files[path])
                wanted += _imports(tree, path)
                files |= {
                    data.relative_to(home).as_posix(): data.read_bytes() for data in _data_files(tree, file)
                }
    return files


def _files_on_the_way(name: str, home: Path) -> Iterator[Path]:
    """What importing a dotted name runs. Its last parts may be attributes."""
    place = home
    for part in name.split("."):
        place = place / part
        if (place / "__init__.py").is_file():
            yield place / "__init__.py"
        elif place.with_name(f"{part}.py").is_file():
            yield place.with_name(f"{part}.py")
            return
        elif not place.is_dir():
            return


def _parse(path: str, source: bytes) -> ast.Module:
    try:
        return ast.parse(source, path)
    except SyntaxError as error:
        raise InputError(f"{path} cannot be imported: {error.msg}, in line {error.lineno}.") from None


def _imports(node: ast.AST, path: str) -> Iterator[str]:
    match node:
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom():
            with suppress(ImportError):  # a relative import that leads nowhere fails when it runs
                package = ".".join(PurePosixPath(path).parent.parts)
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
        case ast.If() if ast.unparse(node.test).endswith("TYPE_CHECKING"):
            for child in node.orelse:
                yield from _imports(child, path)
        case _:
            for inner in ast.iter_child_nodes(node):
                yield from _imports(inner, path)


def _data_files(tree: ast.Module, file: Path) -> Iterator[Path]:
    """Files that a module names and finds through `__file__`, beside itself or in a folder there."""
    nodes = list(ast.walk(tree))
    if not any(isinstance(node, ast.Name) and node.id == "__file__" for node in nodes):
        return
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    # Never a hidden file, which may hold secrets, nor anything above the module.
    names = [text for text in texts if text[:1].isalnum() and ".." not in text and text.isprintable()]
    names = [name for name in names if len(name.encode()) < 200]
    for folder in [file.parent, *(file.parent / name for name in names if (file.parent / name).is_dir())]:
        for data in (folder / name for name in names):
            if data.is_file() and data.suffix != ".py" and data.stat().st_size <= _LARGEST_DATA_FILE:
                yield data
