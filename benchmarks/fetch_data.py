"""Fetch the public data sets of docs/data.md, and check each against its checksum.

python benchmarks/fetch_data.py [NAME ...] [--to FOLDER]
"""

import argparse
import gzip
import hashlib
import sys
import tomllib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

import data_conversions
from data_folder import DATA

CATALOGUE = Path(__file__).with_name("data_sources.toml")
DEFECTS_INDEX = Path(__file__).with_name("defects_index.csv")
GITHUB = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 60


class NotFetched(Exception):
    """The message says why."""


@dataclass(frozen=True)
class Source:
    file: str
    addresses: list[str]
    sha256: str
    conversion: str = "unchanged"

    @property
    def name(self) -> str:
        return Path(self.file.removesuffix(".gz")).stem

    @property
    def is_gzipped(self) -> bool:
        return self.file.endswith(".gz")


def read_catalogue() -> list[Source]:
    entries = tomllib.loads(CATALOGUE.read_text(encoding="utf-8"))
    return [Source(file, **entry) for file, entry in entries.items()]


def main(arguments: Sequence[str] | None = None) -> int:
    sources = {source.name: source for source in read_catalogue()}
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {', '.join(sources)}.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    parser.add_argument("--to", type=Path, default=DATA, help="by default TRUEGAUGE_DATA, or else data/")
    parser.add_argument("--mirror", default=GITHUB, help="a server that has the same paths as %(default)s")
    options = parser.parse_args(arguments)
    unknown = [name for name in options.names if name not in sources]
    if unknown:
        parser.error(f"no data set is named {', '.join(unknown)}. Choose from: {', '.join(sources)}.")

    wanted = [sources[name] for name in dict.fromkeys(options.names or sources)]
    failed = []
    with httpx.Client(base_url=options.mirror, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as client:
        for source in wanted:
            try:
                print(f"{source.file}: {fetch(source, options.to, client)}", flush=True)
            except (NotFetched, OSError) as error:
                print(f"{source.file}: FAILED. {error}", file=sys.stderr, flush=True)
                failed.append(source.name)
    print(f"{len(wanted) - len(failed)} of {len(wanted)} data sets are in {options.to}.")
    if failed:
        print(f"Not fetched: {' '.join(failed)}. The same command tries only these again.", file=sys.stderr)
    return 1 if failed else 0


def fetch(source: Source, folder: Path, client: httpx.Client) -> str:
    """Says what it did."""
    file = folder / source.file
    was_there = _is_intact(file, source)
    if not was_there:
        content = _checked_content(source, client)
        _write_whole(file, gzip.compress(content) if source.is_gzipped else content)
    index = folder / "defects" / "index.csv"
    if file.parent == index.parent and not index.exists():
        _write_whole(index, DEFECTS_INDEX.read_bytes())
    return "already there" if was_there else "fetched"


def _is_intact(file: Path, source: Source) -> bool:
    opener = gzip.open if source.is_gzipped else open
    try:
        with opener(file, "rb") as content:
            return hashlib.sha256(content.read()).hexdigest() == source.sha256
    except (OSError, EOFError, zlib.error):
        return False


def _checked_content(source: Source, client: httpx.Client) -> bytes:
    downloads = [_download(address, client) for address in source.addresses]
    convert = getattr(data_conversions, source.conversion)
    try:
        content: bytes = convert(*downloads)
    except Exception as error:  # a source that has changed can break a reader in any way
        raise NotFetched(f"The download is not the expected kind of file: {error!r}.") from error
    found = hashlib.sha256(content).hexdigest()
    if found != source.sha256:
        raise NotFetched(
            f"Its checksum is {found}, not {source.sha256}, so it was not kept. "
            f"The source may have changed: {', '.join(source.addresses)}"
        )
    return content


def _download(address: str, client: httpx.Client) -> bytes:
    try:
        response = client.get(address)
    except httpx.RequestError as error:
        raise NotFetched(f"The download of {error.request.url} did not finish: {error!r}.") from error
    if not response.is_success:
        raise NotFetched(f"{response.url} answered {response.status_code} {response.reason_phrase}.")
    return response.content


def _write_whole(file: Path, content: bytes) -> None:
    """The file gets its name only once it is complete."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=file.parent) as scratch:
        draft = Path(scratch) / file.name
        draft.write_bytes(content)
        draft.replace(file)


if __name__ == "__main__":
    sys.exit(main())
