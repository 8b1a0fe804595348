"""What spoiled data does to the model that serves, and whether real changes are still followed.

python benchmarks/faults.py [--half tuned] [--kinds known,changes] [--undefended FILE] [--worst 5]

The undefended loop is commit 93cadc1. Run this once with PYTHONPATH at a checkout of it and with
--output FILE, and pass that file as --undefended. Loss is the Brier score or RMSE of whatever serves,
on a quarter of each window that stays clean and is never delivered.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import faults_blind
import faults_known
from data_folder import DATA
from faults_runs import AFTER, FOLLOWED, Bench, cases, settings_for
from faults_scene import LIVE, TARGET, Scene
from streams import HELD_OUT, TUNED_ON, table

HALVES = {"tuned": TUNED_ON, "held": HELD_OUT, "both": TUNED_ON + HELD_OUT}
SETS = {"known": faults_known.FAULTS, "blind": faults_blind.FAULTS, "changes": faults_known.CHANGES}
HARM, GRAVE, MENDED = 1.1, 1.5, 1.02
BETTER = 0.95  # of the loss of the model that served when a real change began


def measure(name, options):
    scene = Scene.of(name, options.data)
    settings = settings_for(scene, options.refresh)
    bench, results = Bench(scene, settings), {}
    for group in options.kinds:
        play = bench.change if group == "changes" else bench.fault
        for kind in SETS[group]:
            if options.only not in kind.name:
                continue
            for case in cases(scene, kind, options.draws, options.seed):
                results[f"{kind.name} {case.seed}"] = play(case) | {"set": group}
    return {
        "task": scene.task,
        "hold": settings.alarm.hold,
        "errors": bench.untouched.errors,
        "actions": bench.untouched.actions,
        "cases": results,
    }


def ratio(stream, errors, others, start=0, stop=LIVE):
    """Of two losses over the same windows."""
    squared = np.mean(errors[start:stop]) / np.mean(others[start:stop])
    return float(squared if stream["task"] == "classes" else np.sqrt(squared))


def is_label_alert(action):
    return action["kind"] == "broken" and TARGET in action["reason"]


class Outcome:
    """One case's figures. `undefended` is the same case in the other loop, where that was run."""

    def __init__(self, name, stream, case, undefended=None):
        self.name, self.stream, self.case, self.undefended = name, stream, case, undefended
        self.start, self.stop = case["start"], case["start"] + case["length"]

    def against(self, others, start, stop):
        return ratio(self.stream, self.case["errors"], others, start, stop)

    @property
    def harm(self):
        return self.against(self.case["without"], self.start, self.stop + AFTER)

    @property
    def harm_against_untouched(self):
        return self.against(self.stream["errors"], self.start, self.stop + AFTER)

    def after_correction(self, first=0):
        corrected = self.case["corrected"]
        return self.against(self.stream["errors"], corrected + first, corrected + AFTER)

    @property
    def outlasts_hold(self):
        return self.case["length"] > self.stream["hold"]

    def news(self, level="alert"):
        """The alerts of a kind that the untouched run does not send within a window of them."""
        usual = {
            (action["kind"], is_label_alert(action), action["window"] + offset)
            for action in self.stream["actions"]
            for offset in (-1, 0, 1)
            if action[level]
        }
        return [
            action
            for action in self.case["actions"]
            if action[level]
            and action["window"] < self.stop + AFTER
            and (action["kind"], is_label_alert(action), action["window"]) not in usual
        ]

    @property
    def wait(self):
        """Windows of a real change until a better model serves; one more than were run, if none does."""
        first, *later = self.case["models"]
        better = [ratio(self.stream, [error], [first]) < BETTER for error in later]
        return [*better, True].index(True) + 1

    def __str__(self):
        case = self.case
        return f"{self.name}, {case['kind']} ({case['strength']}), windows {self.start} to {self.stop - 1}"


def outcomes(results, undefended):
    for name, stream in results.items():
        others = undefended.get(name, {}).get("cases", {})
        for key, case in stream["cases"].items():
            other = Outcome(name, undefended[name], others[key]) if key in others else None
            yield Outcome(name, stream, case, other)


def share(flags):
    return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.0%})" if flags else "-"


def grouped(found, key):
    groups = {}
    for each in found:
        groups.setdefault(key(each), []).append(each)
    return dict(sorted(groups.items()))


def half_and_set(outcome):
    return f"{'tuned on' if outcome.name in TUNED_ON else 'held out'}, {outcome.case['set']}"


def fault_table(title, groups):
    header = ["Faults", f"Over {HARM}x", "And of untouched", f"Over {GRAVE}x", "Worst"]
    header += [f"Undefended over {HARM}x", "Of those, told", "Of those, warned"]
    header += [f"Corrected: within {MENDED}x", "In the fourth window", "Median"]
    rows = []
    for name, found in groups.items():
        compared = [each for each in found if each.undefended]
        harmful = [each for each in compared if each.undefended.harm > HARM]
        rows.append(
            [
                name,
                share([each.harm > HARM for each in found]),
                sum(min(each.harm, each.harm_against_untouched) > HARM for each in found),
                sum(each.harm > GRAVE for each in found),
                f"{max(each.harm for each in found):.2f}",
                share([each in harmful for each in compared]),
                share([bool(each.news()) for each in harmful]),
                share([bool(each.news("warns")) for each in harmful]),
                share([each.after_correction() <= MENDED for each in found]),
                share([each.after_correction(AFTER - 1) <= MENDED for each in found]),
                f"{np.median([each.after_correction() for each in found]):.3f}",
            ]
        )
    if rows:
        table(title, header, rows)


def change_table(title, groups):
    header = ["Changes", "Followed", "Median windows", "More than undefended: median", "Most"]
    header += ["Loss against undefended", "Told"]
    rows = []
    for name, found in groups.items():
        compared = [each for each in found if each.undefended]
        delays = [each.wait - each.undefended.wait for each in compared]
        losses = [each.against(each.undefended.case["errors"], each.start, each.stop) for each in compared]
        against = [np.median(delays), max(delays), f"{geometric_mean(losses):.3f}"] if compared else "---"
        followed = share([each.wait <= FOLLOWED for each in found])
        told = share([bool(each.news()) for each in found])
        rows.append([name, followed, np.median([each.wait for each in found]), *against, told])
    if rows:
        table(title, header, rows)


def geometric_mean(values):
    return np.exp(np.mean(np.log(values)))


def untouched_table(results, undefended):
    rows, costs, alerts = [], [], []
    for name, stream in results.items():
        alerted = {action["window"] for action in stream["actions"] if is_label_alert(action)}
        alerts += [number in alerted for number in range(LIVE)]
        cost = "-"
        if name in undefended:
            costs.append(ratio(stream, stream["errors"], undefended[name]["errors"]))
            cost = f"{costs[-1]:.3f}"
        retrains = sum(action["kind"] == "retrain" for action in stream["actions"])
        rows.append([name, cost, len(alerted), retrains])
    rows.append(["all", f"{geometric_mean(costs):.3f}" if costs else "-", share(alerts), ""])
    table("Untouched streams", ["Stream", "Loss against undefended", "False label alerts", "Retrains"], rows)


def show(heading, actions):
    print(f"\n{heading}")
    for action in actions:
        print(f"  {action['window']:2} {action['kind']}{'!' * action['alert']}: {action['reason'][:240]}")


def show_worst(faults, changes, count):
    for each in sorted(faults, key=lambda each: -each.harm)[:count]:
        stream, errors, without = each.stream, each.case["errors"], each.case["without"]
        steps = [ratio(stream, errors, without, at, at + 1) for at in range(each.start, each.stop + AFTER)]
        heading = (
            f"{each}: {each.harm:.2f}x, {each.harm_against_untouched:.2f}x of untouched, "
            f"{each.after_correction():.2f}x from window {each.case['corrected']} on\n"
            f"  by window: {' '.join(f'{step:.2f}' for step in steps)}"
        )
        show(heading, each.case["actions"])
    late = [each for each in changes if each.undefended and each.wait > each.undefended.wait]
    for each in sorted(late, key=lambda each: each.undefended.wait - each.wait)[:count]:
        show(f"{each}: {each.wait} windows, undefended {each.undefended.wait}", each.case["actions"])


def report(results, undefended, options):
    found = [each for each in outcomes(results, undefended) if each.case["set"] in options.kinds]
    changes = [each for each in found if each.case["set"] == "changes"]
    faults = [each for each in found if each not in changes]
    key = (lambda each: each.case["kind"]) if options.by_kind else half_and_set
    fault_table("Faults", grouped([each for each in faults if not each.outlasts_hold], key))
    fault_table("Faults that outlast `hold`", grouped([each for each in faults if each.outlasts_hold], key))
    tripped = [each for each in changes if any(action["kind"] == "broken" for action in each.news())]
    change_table("Real changes", grouped(changes, key))
    change_table("Of those, the ones that trip a sign", grouped(tripped, key))
    untouched_table(results, undefended)
    if options.worst:
        show_worst(faults, changes, options.worst)
        for name, stream in results.items():
            if alerts := [action for action in stream["actions"] if is_label_alert(action)]:
                show(f"{name}, untouched", alerts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--half", choices=HALVES, default="both")
    parser.add_argument("--streams", help="these, in place of a half")
    parser.add_argument("--kinds", type=lambda text: text.split(","), default=",".join(SETS))
    parser.add_argument("--only", default="", help="the kinds whose name holds this text")
    parser.add_argument("--refresh", type=lambda text: int(text) if text.isdigit() else text, default=4)
    parser.add_argument("--draws", type=int, default=1, help="of each kind and stream; 3 has every strength")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="write the raw results here, as JSON")
    parser.add_argument("--results", type=Path, help="report on such a file, and run nothing")
    parser.add_argument("--undefended", type=Path, help="compare with such a file")
    parser.add_argument("--by-kind", action="store_true", help="a row for each kind")
    parser.add_argument("--worst", type=int, default=0, help="list so many cases with their actions")
    options = parser.parse_args()

    names = options.streams.split(",") if options.streams else HALVES[options.half]
    if options.results:
        results = {name: each for name, each in read(options.results).items() if name in names}
    else:
        results = {name: measure(name, options) for name in names}
    if options.output:
        options.output.write_text(json.dumps(results))
    report(results, read(options.undefended) if options.undefended else {}, options)
    print(f"\nCPU time: {time.process_time():.0f} s")


def read(path):
    return json.loads(path.read_text())


if __name__ == "__main__":
    main()
