"""The examples in the README and the manual run, and their links lead somewhere."""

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


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=[str(page.relative_to(ROOT)) for page in found])


@pytest.mark.slow
@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)


@pytest.mark.slow
def test_the_tutorial_goes_as_it_says(project):
    namespace, printed = {}, []
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(python|toml|sh)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            exec(block, namespace)
        elif language == "toml":
            (project.folder / "truegauge.toml").write_text(block)
        for line in block.splitlines() if language == "sh" else ():
            outcome = project.cli(*shlex.split(line)[1:])
            assert outcome.status == 0, outcome.err
            printed.append(outcome.out)
    assert "Windows closed: 4." in printed[3]
    assert "no alarm" in printed[4]
    assert re.search(r"AUC fell from .*Version 2 .* is promoted", printed[5], re.S)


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
