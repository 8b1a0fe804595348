"""truegauge status"""

import sys
from typing import Annotated, Any

from cyclopts import Parameter

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json

_OPEN_WINDOWS_SHOWN = 12


def status(
    *, prometheus: Annotated[bool, Parameter(negative=())] = False, config: Config = None, json: Json = False
) -> None:
    """Show the champion, the latest windows, what is wrong, and what was done about it.

    Example: `truegauge status --json`

    Parameters
    ----------
    prometheus
        Print Prometheus' text format, for your own dashboards and pager.
    """
    if prometheus and json:
        raise InputError("--prometheus and --json are two formats.", "Choose one.")
    from truegauge_tasks.project import load_project

    project = load_project(config, required=False)
    from truegauge_tasks.run.workspace import Workspace

    work = Workspace(project)
    if work.has_store:
        from truegauge_tasks.versions import alias

        alias.follow(work)
    else:
        load_project(config)  # with neither a store nor a project file, this is the wrong folder
    from truegauge_tasks.publish.pages import keep_true
    from truegauge_tasks.publish.status import project_status, verdict_lines, verdict_of

    verdict = verdict_of(work)
    keep_true(work, verdict)
    found = project_status(work, verdict)
    if prometheus:
        from truegauge_tasks.alerts.failures import good_runs
        from truegauge_tasks.publish.prometheus import exposition

        sys.stdout.buffer.write(exposition(found, good_runs(project)))  # UTF-8, whatever the locale
    elif json:
        output.emit(found)
    else:
        _show(found, *verdict_lines(verdict, found["cause"]))


def _show(found: dict[str, Any], verdict: str, *further: str) -> None:
    output.say(f"{found['name']}: {verdict}", "bold")
    for line in further:
        output.say(line)
    output.say()
    serves = f"Version {found['champion']} serves. " if found["champion"] else ""
    coverage = f" ({found['labelled'] / found['scored']:.0%})" if found["scored"] else ""
    output.say(
        f"{serves}Rows scored: {found['scored']:,}. Labelled: {found['labelled']:,}{coverage}. "
        f"Windows: {found['windows']:,}. Retrains: {found['retrains']}."
    )
    for line in (*_today(found), *_notices(found)):
        output.say(line)
    if found["latest_windows"]:
        output.say()
        _windows(found["latest_windows"], found["metric"])
    if found["open_windows"]:
        output.say()
        _open_windows(found["open_windows"], found["metric"])
    if found["actions"]:
        output.say()
        output.table(["when (UTC)", "window", "what", "who", "why"], map(_action, found["actions"]))
    if found["report"]:
        output.say(f"\nCharts: {found['report']}")


def _action(action: dict[str, Any]) -> list[str]:
    when = action["at"][:16].replace("T", " ")
    note = f"\nNote: {action['note']}" if action["note"] else ""
    return [when, str(action["window"]), action["kind"], action["actor"] or "", action["reason"] + note]


def _today(found: dict[str, Any]) -> list[str]:
    from truegauge.wording import counted, number

    if found["metric"] is None:
        return []
    count = found["level_windows"]
    if not count:
        basis = "this version has no labelled window yet"
    elif count == 1:
        basis = "the last window"
    else:
        basis = f"mean of the last {counted(count, 'window')}"
    promoted = number(found["level_at_promotion"])
    if found["level_at_promotion"] is None:
        promoted += " (warming up)"
    elif found["level_is_the_gates"]:
        promoted += " (the gate's figure)"
    lines = [f"Present {found['metric']}: {number(found['level'])} ({basis}). At promotion: {promoted}."]
    line = estimate_line(found)
    if line:
        record = found["estimate_record"] if found["estimate"] else None
        lines.append(f"{line} {record['sentence']}" if record else line)
    return lines


def estimate_line(found: dict[str, Any]) -> str | None:
    if estimate := found["estimate"]:
        earlier = [version for version in estimate["served_by"] if version not in (0, found["champion"])]
        of = f", which version {earlier[0]} scored" if earlier else ""
        return f"Estimated for window {estimate['window']}{of}, not measured: {_estimate(estimate)}."
    return f"No estimate: {found['estimate_withheld']}" if found["estimate_withheld"] else None


def _estimate(estimate: dict[str, float]) -> str:
    from truegauge.wording import number

    return f"~{number(estimate['value'])} ({number(estimate['low'])} to {number(estimate['high'])})"


def _notices(found: dict[str, Any]) -> list[str]:
    lines, cause = [], found["cause"]
    if found["figures_cover"] and found["figures_cover"] not in found["warnings"]:
        lines.append(found["figures_cover"])
    if cause and not cause["standing"]:
        kind = cause["kind"].replace("_", " ")
        lines.append(f"The drop from window {cause['since']} has ended. Its cause: {kind}.")
    challenger, trial = found["challenger"], found["trial"]
    if trial:
        salt = f" Salt {trial['salt']!r}, split {trial['split']}." if trial["salt"] else ""
        lines.append(f"Version {challenger} is in a {trial['mode']} trial. {trial['summary']}{salt}")
    elif found["challenger_at_gate"]:
        lines.append(
            f"Version {challenger} waits at the gate. To serve it anyway: truegauge promote {challenger}"
        )
    if found["shadow"]:
        lines.append(f"Version {found['shadow']} still scores in shadow, in case of a rollback.")
    if found["retrain_pending"]:
        lines.append("A retrain is pending.")
    elif found["next_refresh"]:
        lines.append(found["next_refresh"])
    if found["excluded_windows"]:
        lines.append(f"Excluded windows: {', '.join(map(str, found['excluded_windows']))}.")
    running = [each for each in found["experiments"] if not each["problem"]]
    return [*lines, *found["notes"], *(f"Experiment {each['name']}: {each['summary']}" for each in running)]


def _labelled(window: dict[str, Any]) -> str:
    labels = window["labelled"]
    effective = round(window["effective"] or labels)
    worth = f", worth {effective:,}" if effective < labels else ""
    return f"{window['coverage']:.0%}" + (f" ({labels:,}{worth})" if effective < window["rows"] else "")


def _windows(windows: list[dict[str, Any]], metric: str) -> None:
    from truegauge.wording import number

    def line(window: dict[str, Any]) -> list[str]:
        reading = window["metrics"].get(metric, {"value": None, "reason": "another metric decided then"})
        return [
            str(window["number"]),
            (window["first_time"] or "")[:10],
            f"{window['rows']:,}",
            _labelled(window),
            ", ".join(window["version_names"]),
            number(reading["value"]) + (f" ({reading['reason']})" if reading["value"] is None else ""),
            "warming up" if window["baseline"] is None else number(window["baseline"]),
            "alarm" if window["alarm"] else "",
        ]

    output.table(
        ["window", "from", "rows", "labelled", "version", metric, "baseline", ""], map(line, windows)
    )


def _open_windows(windows: list[dict[str, Any]], metric: str) -> None:
    from truegauge.monitoring.records import Drift, Predicted
    from truegauge.wording import shown

    def line(window: dict[str, Any]) -> list[str]:
        moved = "undefined"
        if window["drift"]:
            top = Drift(**window["drift"]).most_moved
            moved = "nothing" if top is None else f"{shown(top.column)} ({top.size:.0%})"
        return [
            str(window["number"]),
            (window["first_time"] or "")[:10],
            f"{window['rows']:,}" + ("" if window["complete"] else " so far"),
            f"{window['coverage']:.0%}",
            moved,
            "; ".join(Predicted(**window["predictions"]).in_words()),
            _estimate(window["estimate"]) if window["estimate"] else f"none: {window['withheld']}",
        ]

    header = ["open window", "from", "rows", "labelled", "moved most", "predicted", f"estimated {metric}"]
    output.table(header, map(line, windows[-_OPEN_WINDOWS_SHOWN:]))
