"""The README and the manual are short, complete and true to the code. e2e/test_guides.py runs the guides."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from truegauge.config.project import Settings
from truegauge_flows.cli import build_app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def pages_with(language, pages=PAGES):
    found = [page for page in pages if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=[str(page.relative_to(ROOT)) for page in found])


@pytest.mark.slow
@pages_with("python", [page for page in PAGES if page.parent.name != "guides"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)


@pages_with("toml")
def test_project_files_are_valid(page):
    for block in blocks(page, "toml"):
        Settings.parse(**tomllib.loads(block))


def test_commands_are_valid():
    lines = [
        line for page in PAGES for block in blocks(page, "(?:sh|bash|console)") for line in _lines(block)
    ]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("truegauge ")]
    assert len(commands) > 20
    for arguments in commands:
        build_app().parse_args(arguments, exit_on_error=False)


def _lines(block):
    return [line.removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines()]


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
            path, _, anchor = target.partition("#")
            file = page.parent / path if path else page
            assert file.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name}: {target}"


def test_the_index_leads_to_every_page():
    linked = {ROOT / "README.md", ROOT / "docs/README.md"}
    for index in (ROOT / "docs/README.md", ROOT / "docs/benchmarks/README.md"):
        targets = re.findall(r"\]\(([^)#]+)", index.read_text(encoding="utf-8"))
        linked |= {(index.parent / target).resolve() for target in targets}
    assert not {page.resolve() for page in PAGES} - linked


def test_every_command_flag_and_key_is_in_the_manual():
    text = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.S))
    named = set(re.findall(r"\w+", code.replace("-", "_").replace("__", " ")))
    pinned = set()
    for kind, *rest in map(str.split, (ROOT / "tests/public_surface.txt").read_text().splitlines()):
        if kind == "flag":
            pinned |= {rest[0], rest[1].removeprefix("--").replace("-", "_")} - {rest[1].upper()}
        elif kind in ("key", "metric", "technique", "candidate"):
            pinned.add(rest[0].partition("(")[0].rpartition(".")[2])
    assert len(pinned) > 150
    assert not pinned - named


def test_the_manual_stays_under_30_000_words():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in PAGES) < 30_000
