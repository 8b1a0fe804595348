"""An audit's finished repetitions, one line each, so that an interruption loses none."""

import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from truegauge.auditing.design import Case
from truegauge.auditing.repetitions import Repetition


@dataclass(frozen=True)
class Checkpoint:
    file: Path

    @classmethod
    def of(cls, case: Case, folder: Path) -> "Checkpoint":
        # Another version may compute other numbers.
        return cls(folder / f"{version('truegauge')}-{case.key()}.jsonl")

    def load(self) -> list[Repetition]:
        """The repetitions from the first on, up to the first that is missing."""
        found = {}
        for line in self.file.read_bytes().split(b"\n") if self.file.exists() else []:
            try:
                index, values = json.loads(line)
            except ValueError:
                continue  # cut short by a kill; it is run again
            found[index] = Repetition(**values)
        count = next(index for index in range(len(found) + 1) if index not in found)
        return [found[index] for index in range(count)]

    def add(self, index: int, repetition: Repetition) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.file.open("ab") as file:
            # The leading newline ends a line that was cut short.
            file.write(f"\n{json.dumps([index, vars(repetition)])}".encode())
