"""The best of 100 settings on random labels, where the truth is an AUC of 0.5."""

import argparse

import numpy as np
from sklearn.tree import DecisionTreeClassifier

import truegauge as tg

ROWS, FEATURES = 200, 20
TREES = {"max_depth": [1, 2, 3, 5, 8], "min_samples_leaf": [1, 3, 5, 10, 20], "max_features": [1, 3, 8, 20]}
PENALTIES = {"C": {"low": 1e-4, "high": 100.0, "log": True, "steps": 100}}
CASES = {
    "trees, kfold(5), no racing": ({"tree": DecisionTreeClassifier()}, TREES, "kfold(5)", False),
    "trees, bootstrap_oos(25), racing": (
        {"tree": DecisionTreeClassifier()},
        TREES,
        "bootstrap_oos(25)",
        True,
    ),
    "logistic, auto, racing": ({"logistic": None}, PENALTIES, "auto", True),
}


def measure(case: str, seed: int) -> tuple[float, float, float, bool]:
    candidates, space, technique, racing = CASES[case]
    rng = np.random.default_rng(seed)
    selection = tg.select(
        rng.normal(size=(ROWS, FEATURES)),
        rng.integers(2, size=ROWS),
        candidates=candidates,
        spaces=dict.fromkeys(candidates, space),
        search="grid",
        technique=technique,
        racing=racing,
        seed=seed,
    )
    estimate, typical = selection.estimate, np.mean([trial.value for trial in selection.trials])
    return (
        selection.winner.metrics["roc_auc"].value,
        estimate.value,
        typical,
        estimate.low <= 0.5 <= estimate.high,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args().seeds
    print("| Search | Best score (naive) | Reported | Mean of all settings | Interval holds 0.5 |")
    print("| --- | --- | --- | --- | --- |")
    for case in CASES:
        runs = np.array([measure(case, seed) for seed in range(seeds)])
        means, errors = runs.mean(axis=0), runs.std(axis=0, ddof=1) / np.sqrt(seeds)
        cells = " | ".join(
            f"{mean:.3f} ± {error:.3f}" for mean, error in zip(means[:3], errors, strict=False)
        )
        print(f"| {case} | {cells} | {runs[:, 3].sum():.0f} of {seeds} |", flush=True)


if __name__ == "__main__":
    main()
