"""A typed table and the roles of its columns."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints, pick
from truegauge.data.finding import Finding
from truegauge.data.schema import Schema
from truegauge.data.spare import LEFT_OUT, left_out
from truegauge.errors import InputError
from truegauge.metrics.chances import uncertain, weights_by_chance
from truegauge.metrics.predictions import Predictions, ones_where_absent

FEATURE, EXTRA = "x:", "extra:"  # before the name of such a column in a stored frame
_ROLES = ("y", "ids", "times", "groups", "weights", "naive")


@dataclass(frozen=True)
class Dataset:
    """Rows for training, in time order where there is a time; or production rows, in file order."""

    schema: Schema
    X: pd.DataFrame  # schema.features: float64, text with NaN for missing, or datetime64[us] by Spare.clock
    y: Array  # class positions or numbers; production rows hold floats, NaN where unlabelled
    ids: Array | None = None  # text, empty where blank
    times: Array | None = None  # datetime64[us] in UTC, or numbers
    groups: Array | None = None  # text, empty where blank
    weights: Floats | None = None
    extra: pd.DataFrame | None = None  # text columns carried along: segments, business metrics
    findings: tuple[Finding, ...] = ()
    source_rows: Ints | None = None  # of training rows: where each stands among the rows as they came
    spare: pd.DataFrame | None = None  # of training rows: schema.unused, typed as X is
    naive: Floats | None = None  # the forecast to beat, NaN where blank
    chances: Floats | None = None  # of being labelled. The weights hold them already: see `by_chance`

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Dataset":
        return replace(
            self,
            X=self.X.iloc[rows].reset_index(drop=True),
            y=self.y[rows],
            ids=pick(self.ids, rows),
            times=pick(self.times, rows),
            groups=pick(self.groups, rows),
            weights=pick(self.weights, rows),
            naive=pick(self.naive, rows),
            chances=pick(self.chances, rows),
            source_rows=pick(self.source_rows, rows),
            extra=None if self.extra is None else self.extra.iloc[rows].reset_index(drop=True),
            spare=None if self.spare is None else self.spare.iloc[rows].reset_index(drop=True),
        )

    def by_chance(self, chances: Floats | None) -> "Dataset":
        """These labelled rows, weighted to stand for all the rows that had a chance of a label."""
        return replace(self, weights=weights_by_chance(self.weights, chances), chances=uncertain(chances))

    def with_outputs(self, predicted: Array, probabilities: Floats | None = None) -> Predictions:
        """What a model predicted for these rows, with all that a metric may ask of them."""
        classes = len(self.schema.classes)
        return Predictions(
            self.y, predicted, probabilities, self.weights, classes, self.groups, self.naive, self.chances
        )

    @property
    def plain(self) -> pd.DataFrame:
        """The numbers and categories alone."""
        return self.X[self.schema.plain] if self.schema.used else self.X

    @property
    def texts(self) -> pd.DataFrame:
        """The features that are free text."""
        free = [each.name for each in self.schema.spare if each.reason == "free_text_column"]
        return self.X[[name for name in self.schema.used if name in free]]

    @property
    def roles(self) -> dict[str, Array | None]:
        """What a training function may ask for."""
        return {"groups": self.groups, "times": self.times, "weights": self.weights}

    @property
    def every_column(self) -> pd.DataFrame:
        return self.X if self.spare is None else pd.concat([self.X, self.spare], axis=1)

    def using(self, names: Sequence[str]) -> "Dataset":
        """With these spare columns as features, and no others."""
        if tuple(names) == self.schema.used:
            return self
        spares, cells = {each.name: each for each in self.schema.spare}, self.every_column
        for name in names:
            if name not in spares or name not in cells:
                raise InputError(f"The model reads the column {name!r}, which these rows lack.")
            if problem := spares[name].problem:
                raise InputError(problem)
        schema = self.schema.model_copy(update={"used": tuple(names)})
        findings = (*left_out(schema.unused), *(each for each in self.findings if each.code not in LEFT_OUT))
        spare = cells.drop(columns=schema.features)
        return replace(self, schema=schema, X=cells[schema.features], spare=spare, findings=findings)

    def to_frame(self) -> pd.DataFrame:
        """A flat frame for storage: the features, the extra columns, y, label and the other roles."""
        roles = {role: values for role in _ROLES if (values := getattr(self, role)) is not None}
        if self.schema.classes:
            positions = np.nan_to_num(self.y, nan=-1).astype(np.intp)
            roles["label"] = pd.array(self.schema.class_names, dtype="str").take(positions, allow_fill=True)
        tables = {FEATURE: self.X, EXTRA: self.extra}
        parts = [t.add_prefix(prefix).reset_index(drop=True) for prefix, t in tables.items() if t is not None]
        return pd.concat([*parts, pd.DataFrame(roles)], axis=1)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, schema: Schema) -> "Dataset":
        """The reverse of to_frame."""
        carried = [name for name in frame.columns if name.startswith(EXTRA)]
        extra = frame[carried].rename(columns=lambda name: name.removeprefix(EXTRA)) if carried else None
        X = frame[[FEATURE + name for name in schema.features]].set_axis(schema.features, axis=1)
        roles = {role: frame[role].to_numpy(copy=True) for role in _ROLES if role in frame}
        return cls(schema, X, extra=extra, **roles)

    def digest(self) -> str:
        """A fingerprint of every value, name and role, whatever file they came from."""
        frame = self.to_frame()
        digest = hashlib.sha256(repr((list(frame.columns), self.schema.classes)).encode())
        digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
        return digest.hexdigest()[:16]


def concat(datasets: Sequence[Dataset]) -> Dataset:
    """The rows one after another, under the first one's schema. A role that some lack is dropped."""
    schema = datasets[0].schema

    def join(role: str) -> Array | None:
        parts = [getattr(dataset, role) for dataset in datasets]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    y = np.concatenate([dataset.y for dataset in datasets])
    extras = [pd.DataFrame(index=range(len(d))) if d.extra is None else d.extra for d in datasets]
    extra = pd.concat(extras, ignore_index=True)
    spares = [dataset.spare for dataset in datasets]
    chances = ones_where_absent([dataset.chances for dataset in datasets], datasets)
    weights = [dataset.weights for dataset in datasets]
    return Dataset(
        schema,
        pd.concat([dataset.X for dataset in datasets], ignore_index=True),
        y,
        ids=join("ids"),
        times=np.arange(len(y)) if schema.time_kind == "row" else join("times"),
        groups=join("groups"),
        weights=join("weights") if chances is None else ones_where_absent(weights, datasets),
        chances=chances,
        naive=join("naive"),
        source_rows=join("source_rows"),
        extra=extra if len(extra.columns) else None,
        spare=None if any(each is None for each in spares) else pd.concat(spares, ignore_index=True),
    )
