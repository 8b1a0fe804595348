"""The files that a source names, here or on a remote store."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache
from glob import escape, has_magic
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import fsspec

from truegauge.errors import InputError
from truegauge_tasks.secrets import detail, redact
from truegauge_tasks.sources import lakes

# Hidden files, lock files, markers such as _SUCCESS, and copies still under way.
_SKIPPED_STARTS = (".", "_", "~$")
_SKIPPED_ENDS = (".tmp", ".part", ".partial", ".crdownload", ".crc", ".md", "~", "_$folder$")
# What Spark and Hive write for a share without rows, and how many bytes that takes when compressed.
_SHARE = re.compile(r"part-([mr]-)?\d{5}|\d{6}_\d")
_EMPTY_SIZES = {".gz": 20, ".bz2": 14}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WEB = ("http://", "https://")
_DISK = fsspec.filesystem("file")
_VERSION_KEYS = (
    "size",
    "mtime",
    "ETag",
    "etag",
    "LastModified",
    "last_modified",
    "Last-Modified",
    "updated",
    "created",
)


class UnreadableFile(InputError):
    """Its message names the file."""


@dataclass(frozen=True)
class SourceFile:
    path: str = field(repr=False)  # to open it; a URL may hold a password
    name: str  # to show and store: relative to the project's folder, without secrets
    fingerprint: str | None  # changes when the file does; None where a server does not tell
    inner_path: str = ""  # below the source's folder
    batches: lakes.Batches | None = None  # where a Delta table gives its rows


def partitions_of(path: str) -> dict[str, str | None]:
    """What a file's folders say of its rows, as Hive and Spark write them: region=north."""
    folders = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(name): None if value == _NO_VALUE else unquote(value) for name, has, value in folders if has
    }


def list_files(source: str, folder: Path, *, delta_by_file: bool = False) -> list[SourceFile]:
    """The files of a path, folder or glob, sorted by name with week2 before week10. There may be none.

    A Delta table counts as one file, unless `delta_by_file`.
    """
    if "://" in source:
        with remote_errors(source):
            store, path = fsspec.url_to_fs(source)
            store.invalidate_cache()
            if not source.startswith(_WEB) and lakes.is_delta(store, path):
                return _delta_files(source.rstrip("/"), redact, delta_by_file)
            return sorted(_remote_files(source, store, path), key=_natural_order)
    given = Path(source).expanduser()

    def name(file: str) -> str:
        outside = given.is_absolute() and not Path(file).is_relative_to(folder)
        return Path(file if outside else os.path.relpath(file, folder)).as_posix()

    try:
        if lakes.is_delta(_DISK, str(folder / given)):
            return _delta_files(str(folder / given), name, delta_by_file)
        return sorted(_local_files(folder / given, name), key=_natural_order)
    except InputError:
        raise
    except (OSError, ValueError) as error:  # no access, or no valid pattern
        raise InputError(f"Cannot list {source}: {error}.") from None


def would_list(source: str, folder: Path, file: Path) -> bool:
    """Whether a file at that resolved path would belong to the source."""
    pattern = str((folder / Path(source).expanduser()).resolve())
    in_any_folder = any(fnmatchcase(str(file), each) for each in (pattern, pattern.replace("**/", "")))
    return file.is_relative_to(pattern) or (file.match(pattern) if "**" not in pattern else in_any_folder)


def no_files(source: str, folder: Path) -> InputError:
    if "://" in source:
        return InputError(f"No file at {redact(source)}.", "Check the address and your access to it.")
    path = folder / Path(source).expanduser()
    siblings = [sibling.name for sibling in path.parent.glob("*") if sibling != path]
    nearest = get_close_matches(path.name, siblings, n=1)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else "Check the path."
    return InputError(f"No file at {path}.", remedy)


def why_no_files(source: str, folder: Path, *, had_files: bool) -> str | None:
    """Where a source that lists nothing looks mistyped or gone, and not merely quiet."""
    if "://" in source:
        return _missing_bucket(source)
    path = folder / Path(source).expanduser()
    missing = next((part for part in (*reversed(path.parents), path) if not part.exists()), None)
    if missing is None:
        return None
    nearest = get_close_matches(missing.name, [each.name for each in missing.parent.glob("*")], n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else "Create it, or correct the path."
    if not has_magic(missing.name) and (missing != path or not path.suffix):
        return f"The folder {missing} does not exist. {hint}"
    if had_files:
        return None
    if not has_magic(missing.name):
        return f"The file {missing} does not exist. {hint}" if nearest else None
    others = [each.name for each in missing.parent.glob("*") if each.is_file() and is_data(each.name)]
    if others and missing == path and missing.parent != folder:
        return (
            f"No file in {missing.parent} matches {missing.name}, though it holds {others[0]}. Correct the "
            "pattern."
        )
    return None


@contextmanager
def remote_errors(url: str) -> Iterator[None]:
    """Each store has its own exceptions, and any of them may quote the URL with its password."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if "://" not in url:
            raise
        reason = detail(error, url) or type(error).__name__
        raise UnreadableFile(f"Cannot read {redact(url)}: {reason}") from None


def _missing_bucket(url: str) -> str | None:
    """An object store has no empty folders, so only a mistyped bucket shows."""
    if not url.startswith(("s3://", "s3a://", "gs://", "gcs://")):
        return None
    with remote_errors(url):
        store, path = fsspec.url_to_fs(url)
        found = store.exists(path.partition("/")[0])
    return None if found else f"The bucket of {redact(url)} does not exist, or is closed to you."


def _natural_order(file: SourceFile) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name), file.name


def is_data(name: str) -> bool:
    return bool(name) and not name.startswith(_SKIPPED_STARTS) and not name.lower().endswith(_SKIPPED_ENDS)


def _is_empty_share(path: str, size: int | None) -> bool:
    name = posixpath.basename(path)
    return bool(_SHARE.match(name)) and size == _EMPTY_SIZES.get(Path(name).suffix, 0)


def _delta_files(address: str, name: Callable[[str], str], by_file: bool) -> list[SourceFile]:
    files = []
    for piece in lakes.delta_pieces(address, by_file=by_file):
        path = f"{address}/{piece.path}".rstrip("/")
        files.append(SourceFile(path, name(path), piece.fingerprint, batches=piece.batches))
    return files


def _local_files(path: Path, name: Callable[[str], str]) -> Iterator[SourceFile]:
    """Little is done for each file, since every run lists a folder that may gain one each hour."""
    if path.is_file():
        root, inner_paths = path.parent, [path.name]
    else:
        # Brackets in the name of a folder that exists are no pattern.
        root = next(parent for parent in (path, *path.parents) if parent.is_dir())
        pattern = "**/*" if root == path else str(path.relative_to(root))
        found = root.glob(pattern + "/*" if pattern.endswith("**") else pattern)
        depth = len(root.parts)
        inner_paths = [
            "/".join(p.parts[depth:]) for p in found if all(map(is_data, p.parts[depth:])) and p.is_file()
        ]
        top = root.as_posix()
        lakes.refuse_lake_files(_DISK, top, [posixpath.join(top, inner) for inner in inner_paths])
    name_of_folder = cache(name)
    for inner in inner_paths:
        file = root / inner
        try:
            status = file.stat()
        except FileNotFoundError:
            continue  # moved away since it was listed
        folder, own_name = os.path.split(file)
        if not _is_empty_share(own_name, status.st_size):
            shown = posixpath.join(name_of_folder(folder or "."), own_name).removeprefix("./")
            yield SourceFile(str(file), shown, f"{status.st_size}:{status.st_mtime_ns}", inner)


def _remote_files(url: str, store: Any, path: str) -> list[SourceFile]:
    web = url.startswith(_WEB)
    if web or not (has_magic(path) or store.isdir(path)):
        try:
            return [SourceFile(url, redact(url), _fingerprint(store.info(path)))]
        except FileNotFoundError as error:
            # fsspec calls every failure of a web server a missing file.
            if web and getattr(error.__cause__, "status", None) not in (404, 410):
                raise error.__cause__ or error from None
            return []
    found = store.glob(path if has_magic(path) else escape(path.rstrip("/")) + "/**", detail=True)
    base = re.sub(r"[^/]*[*?\[].*", "", path).rstrip("/")
    lakes.refuse_lake_files(store, base, found)
    # The store's own paths lack the host and credentials that the URL begins with.
    pattern = path.removeprefix(base).strip("/")
    start = url[: url.rindex(pattern)] if pattern else url.partition("?")[0].removesuffix("/") + "/"
    files = []
    for name, info in found.items():
        inner = name.removeprefix(base).lstrip("/")  # a folder's marker ends in a slash, and so is no data
        is_file = info["type"] == "file" and not _is_empty_share(name, info["size"])
        if is_file and all(map(is_data, inner.split("/"))):
            files.append(SourceFile(start + inner, redact(start + inner), _fingerprint(info), inner))
    return files


def _fingerprint(info: dict[str, Any]) -> str | None:
    """Its size alone would miss other rows of the same length."""
    known = [key for key in _VERSION_KEYS if key in info]
    return ":".join(str(info[key]) for key in known) if set(known) - {"size"} else None
