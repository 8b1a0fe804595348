"""`truegauge ab`: test an experiment's log."""

import sys
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.logs import LogFlags, Names, names, pairs, read_log
from truegauge_flows.cli.options import Json, ReadFlags

if TYPE_CHECKING:
    from truegauge.experiments.analysis import ABTest

_CHART_FORMATS = (".html", ".png", ".svg", ".pdf")


def ab(
    log: str,
    /,
    *,
    arm: str,
    control: str,
    metric: Annotated[list[str], Parameter(negative=())],
    split: Names = None,
    lower_is_better: Names = None,
    guardrail: Names = None,
    margin: str | None = None,
    segments: Names = None,
    sequential: Annotated[bool, Parameter(negative=())] = False,
    planned_units: int | None = None,
    minimum_effect: str | None = None,
    alpha: float = 0.05,
    correction: Literal["holm", "fdr", "none"] = "holm",
    report: Path | None = None,
    layout: LogFlags | None = None,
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
        Columns or formulas, comma-separated: a, a/b, a/(a+b), sum(a), mean(a), max(a), median(a), p90(a).
    split
        The share that each arm should get, as old=0.9,new=0.1. Default: equal shares.
    lower_is_better
        The metrics and guardrails that should go down.
    guardrail
        Metrics that must not get worse by more than a margin, as latency=5%,errors=0.001.
    margin
        The goal is to be no worse by this much: 0.01, or 2% of the control.
    segments
        Columns from before the experiment, for the effect at each of their values.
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
    report
        Write the chart to this .png, .svg or .pdf file, or a page to this .html file.
    """
    from truegauge.config.data import DataSettings
    from truegauge.config.experiments import Design

    if report is not None and report.suffix.lower() not in _CHART_FORMATS:
        raise InputError(
            f"Cannot write the report {report.name!r}.", f"End its name in {', '.join(_CHART_FORMATS)}."
        )
    reading = DataSettings.parse(**(read or ReadFlags()).settings())
    layout = layout or LogFlags()
    design = Design.parse(
        arm=arm,
        control=control,
        metrics=names(metric),
        split=_shares(split),
        lower_is_better=names(lower_is_better),
        guardrails=pairs(guardrail, "--guardrail", "latency=5%"),
        margin=margin,
        segments=names(segments),
        planned_units=planned_units,
        minimum_effect=minimum_effect,
        alpha=alpha,
        correction=correction,
        **layout.settings(),
    )

    from truegauge.arrays import silent
    from truegauge.experiments.api import run_test

    # This takes seconds at most: a bar suits a terminal, but lines in a log would be noise.
    with output.progress() if sys.stderr.isatty() else nullcontext(silent) as progress:
        progress("Reading the log", 0, 1)
        frame, events, design = read_log(log, layout, design, reading)
        test = run_test(
            frame, design, sequential=sequential, events=events, reading=reading, progress=progress
        )
    if report is not None:
        _write(test, report)
    if json:
        output.emit(test.to_dict() | {"report": report and str(report.absolute())})
    else:
        show(test)
        if report is not None:
            output.say(f"Report: {report}")


def _shares(flags: list[str] | None) -> dict[str, str] | None:
    shares = pairs(flags, "--split", "old=0.9,new=0.1")
    return {name: share.removesuffix("%") for name, share in shares.items()} or None


def _write(test: "ABTest", path: Path) -> None:
    from truegauge.report.pages.experiment import experiment_page

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".html":
            page = experiment_page(test, name=test.results[0].metric, now=datetime.now(UTC))
            path.write_text(page, encoding="utf-8")
        else:
            test.plot().savefig(path, dpi=150)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def show(test: "ABTest") -> None:
    from truegauge.experiments import memo, phrases

    output.say(test.decision + "\n", style="bold")
    counts = phrases.arm_sizes(test.units)
    output.say(
        f"Units: {counts}. Sample ratio check {test.srm_status} ({phrases.stated(test.srm.p_value)}).\n"
    )
    header, *rows = phrases.table(test.results)
    output.table(header, rows)
    output.say(test.caption + "\n", style="dim")
    for found in test.interactions:
        output.say(memo.interaction_sentence(found))
        header, *rows = memo.segment_table(memo.segments_of(found, test.segments))
        output.table(header, rows)
        output.say()

    for sentence in test.findings:
        output.say(sentence)
    for warning in test.warnings:
        output.say(f"Warning: {warning.sentence}", style="yellow")
    for note in (*test.other_findings, *test.other_notes):
        output.say(note, style="dim")
    if test.design != "fixed" and not test.srm.failed:
        output.say(memo.advice(test.finished), style="bold")
    output.say(f"Next: {test.next_step}")
