"""Follows a guide in docs/guides as a reader would, and holds it to the output that it shows."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.foreign import old_python

GUIDES = Path(__file__).parents[2] / "docs/guides"
OLD_ENVIRONMENT = Path(__file__).parents[2] / ".ci/old-environment.txt"
DECIMAL = r"\d+\.\d+"


class Guide:
    """Runs `python` blocks, saves `toml` blocks, and runs the commands of `sh` and `console` blocks.

    A `python` block that starts with `# NAME.py` is saved as that file.
    """

    def __init__(self, name, project, data, monkeypatch):
        self.text = (GUIDES / f"{name}.md").read_text(encoding="utf-8")
        self.project, self.data, self.monkeypatch = project, data, monkeypatch
        self.variables = {"__name__": "guide"}
        self._modules, self._at = [], 0

    def follow(self, until=None):
        """Goes on from where it last stopped, to the heading `until` or to the end."""
        start, self._at = self._at, self.text.index(until) if until else len(self.text)
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", self.text[start : self._at], re.S | re.M):
            block = block.replace("\\\n", " ")
            if language == "python" and (file := re.match(r"# (\w+)\.py\n", block)):
                self._modules.append(file[1])
                Path(f"{file[1]}.py").write_text(block)
            elif language == "python":
                self._run_python(block)
            elif language == "toml":
                Path("truegauge.toml").write_text(block)
            elif language == "sh":
                for line in block.splitlines():
                    self._run(line)
            elif language == "console":
                self._run_and_compare(block)
        self._check_figures_in_prose()
        return self

    def _run_python(self, block):
        """The reader's interpreter is not the commands', so they must not see what it imports."""
        with pytest.MonkeyPatch.context() as interpreter:
            interpreter.syspath_prepend(Path.cwd())
            exec(block, self.variables)
        for name in self._modules:
            sys.modules.pop(name, None)

    def _run(self, line, status=0):
        if fetch := re.fullmatch(r"python benchmarks/fetch_data\.py (\S+)", line):
            [file] = self.data.glob(f"*/{fetch[1]}.*")
            Path("data", file.parent.name).mkdir(parents=True)
            shutil.copy(file, Path("data", file.parent.name))
        elif folder := re.fullmatch(r"mkdir (\w+) && cd \1", line):
            Path(folder[1]).mkdir()
            shutil.move(".truegauge", folder[1])  # holds MLflow's empty tables, which are slow to make
            self.project.folder /= folder[1]
            self.monkeypatch.chdir(folder[1])
        elif environment := re.fullmatch(r"python3 -m venv (\w+) && \1/bin/pip install (.*)", line):
            assert set(environment[2].split()) <= set(OLD_ENVIRONMENT.read_text().split())
            Path(environment[1]).symlink_to(Path(old_python()).parents[1])
        elif re.match(r"\w+/bin/python ", line):
            subprocess.run(shlex.split(line), check=True)
        else:
            program, *arguments = shlex.split(line, comments=True)
            assert program == "truegauge", line
            outcome = self.project.cli(*arguments)
            assert outcome.status == status, f"{line}\n{outcome.out}\n{outcome.err}"
            return outcome.out
        return ""

    def _run_and_compare(self, block):
        for step in re.split(r"^\$ (?!echo )", block, flags=re.M)[1:]:
            step, _, status = step.partition("$ echo $?\n")
            line, _, shown = step.partition("\n")
            assert_shows(shown, self._run(line, int(status or 0)))

    def _check_figures_in_prose(self):
        shown = "".join(re.findall(r"^```.*?^```", self.text, re.S | re.M))
        prose = re.sub(r"^```.*?^```|`[^`]*`", "", self.text, flags=re.S | re.M)
        assert set(re.findall(DECIMAL, prose)) <= set(re.findall(DECIMAL, shown))


def assert_shows(shown, printed):
    """`...` stands for any text. Line breaks are free, and decimals may differ by half a percent."""
    pieces = [re.escape(" ".join(piece.split())) for piece in shown.split("...")]
    pattern = re.sub(r"\d+\\\.\d+", lambda _: r"(\d+(?:\.\d+)?)", " ?.*? ?".join(pieces))
    found = re.fullmatch(pattern, " ".join(printed.split()))
    assert found, f"The guide shows:\n{shown}\nThe command prints:\n{printed}"
    quoted = [float(figure) for figure in re.findall(DECIMAL, shown)]
    assert [float(figure) for figure in found.groups()] == pytest.approx(quoted, rel=0.005), printed
