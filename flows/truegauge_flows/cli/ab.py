"""`truegauge ab`: test an experiment's log."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from truegauge.errors import InputError
from truegauge_flows.cli import options, output
from truegauge_flows.cli.options import Json, ReadFlags

if TYPE_CHECKING:
    from truegauge.experiments.analysis import ABTest

_CHART_FORMATS = (".html", ".png", ".svg", ".pdf")
# A list may be comma-separated, or the flag may be repeated.
Names = Annotated[list[str] | None, Parameter(negative=())]


def ab(
    log: str,
    /,
    *,
    arm: str,
    control: str,
    metric: Annotated[list[str], Parameter(negative=())],
    unit: str | None = None,
    split: Names = None,
    lower_is_better: Names = None,
    guardrail: Names = None,
    covariate: str | None = None,
    cap: float | None = None,
    sequential: Annotated[bool, Parameter(negative=())] = False,
    planned_units: int | None = None,
    minimum_effect: str | None = None,
    alpha: float = 0.05,
    correction: Literal["holm", "fdr", "none"] = "holm",
    time: str | None = None,
    report: Path | None = None,
    read: ReadFlags | None = None,
    json: Json = False,
) -> None:
    """Test an experiment's log: effects, intervals and a verdict.

    Example:

        truegauge ab log.csv --arm variant --control old --metric converted,clicks/views --unit user

    Parameters
    ----------
    log
        A file, folder, glob, remote path or SQL URL.
    arm
        The column that holds each row's arm.
    control
        The arm that the others are compared with.
    metric
        Columns or formulas, comma-separated: a, a/b, a/(a+b), sum(a), mean(a), max(a).
    unit
        The column of what was randomised, such as the user. Default: each row.
    split
        The share that each arm should get, as old=0.9,new=0.1. Default: equal shares.
    lower_is_better
        The metrics and guardrails that should go down.
    guardrail
        Metrics that must not get worse by more than a margin, as latency=5%,errors=0.001.
    covariate
        A column measured before the experiment, to reduce variance (CUPED).
    cap
        Cap each unit at this quantile of the non-zero values, such as 0.99.
    sequential
        The test is still running, and may be looked at any number of times.
    planned_units
        The size at which a running test ends, over all arms. Implies --sequential.
    minimum_effect
        The smallest change worth finding: 0.01, or 5% of the control.
    alpha
        The accepted chance of a false finding.
    correction
        For several arms and metrics.
    time
        A column of times, for the effects over time.
    report
        Write the chart to this .png, .svg or .pdf file, or a page to this .html file.
    """
    from truegauge.config.data import DataSettings
    from truegauge.config.experiments import Design

    if report is not None and report.suffix.lower() not in _CHART_FORMATS:
        raise InputError(
            f"Cannot write the report {report.name!r}. End its name in {', '.join(_CHART_FORMATS)}."
        )
    reading = DataSettings.parse(**(read or ReadFlags()).settings())
    design = Design.parse(
        arm=arm,
        control=control,
        metrics=_names(metric),
        unit=unit,
        split=_shares(split),
        lower_is_better=_names(lower_is_better),
        guardrails=_pairs(guardrail, "--guardrail", "latency=5%"),
        covariate=covariate,
        cap=cap,
        planned_units=planned_units,
        minimum_effect=minimum_effect,
        alpha=alpha,
        correction=correction,
    )

    from truegauge.arrays import silent
    from truegauge.experiments.analysis import log_columns
    from truegauge.experiments.api import run_test
    from truegauge_tasks.sources.read import read_table

    # This takes seconds at most: a bar suits a terminal, but lines in a log would be noise.
    with output.progress() if sys.stderr.isatty() else nullcontext(silent) as progress:
        progress("Reading the log", 0, 1)
        columns = log_columns(design) + ([time] if time else [])
        frame = read_table(
            log, reading, folder=Path.cwd(), query=reading.query, expect=columns, columns=columns
        )
        test = run_test(frame, design, sequential=sequential, time=time, reading=reading, progress=progress)
    if report is not None:
        _write(test, report)
    if json:
        output.emit(test.to_dict() | {"report": report and str(report.absolute())})
    else:
        show(test)
        if report is not None:
            output.say(f"Report: {report}")


def _names(flags: list[str] | None) -> list[str]:
    return options.split(",".join(flags or ())) or []


def _pairs(flags: list[str] | None, flag: str, example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in _names(flags):
        name, _, value = (part.strip() for part in item.rpartition("="))
        if not name or name in pairs:
            raise InputError(f"{flag} has {item!r}. Give each name once with its value, as {example}.")
        pairs[name] = value
    return pairs


def _shares(flags: list[str] | None) -> dict[str, str] | None:
    pairs = _pairs(flags, "--split", "old=0.9,new=0.1")
    return {name: share.removesuffix("%") for name, share in pairs.items()} or None


def _write(test: "ABTest", path: Path) -> None:
    from truegauge.report.experiments import experiment_page

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".html":
            path.write_text(experiment_page(test, name=path.stem), encoding="utf-8")
        else:
            test.plot().savefig(path, dpi=150)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def show(test: "ABTest") -> None:
    from truegauge.experiments import wording

    counts = ", ".join(f"{arm} {count:,}" for arm, count in test.units.items())
    check = "FAILED" if test.srm.failed else "passed"
    output.say(f"Units: {counts}. Sample ratio check {check} ({wording.stated(test.srm.p_value)}).\n")
    header, *rows = wording.table(test.results)
    output.table(header, rows)
    output.say(test.caption + "\n", style="dim")
    for note in test.notes:
        output.say(note, style="yellow")
    if test.srm.failed:
        output.say(test.summary, style="bold")
        return
    for effect in test.results:
        sentence = wording.sentence(effect, test.control)
        output.say(sentence, style="bold" if sentence in test.summary else None)
    if test.design != "fixed":
        output.say(wording.advice(test.finished), style="bold")
