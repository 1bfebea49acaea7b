"""How often a p-value calls two equally good methods different, on simulated people.

    python benchmarks/p_value_level.py [--runs 1000]

Each run scores four equally good methods on one sample of people, as interval_coverage.py does,
which makes six pairs. A p-value holds its level if at most 5% of them are under 0.05, and so on.
Holm's correction holds if at most 5% of the runs have any corrected value under 0.05. The last
column is the power: how often a fifth method, with twice the true EER, is told from the first.
"""

import argparse
from functools import partial
from itertools import combinations

import numpy as np
from interval_coverage import Scenario, separation, simulate

from facespace.metrics import Claims, holm, paired_difference, resample, resample_pairs

EQUAL_METHODS = 4
LEVELS = 0.05, 0.01, 0.001


def methods_of(rng, scenario):
    """The splits of the equally good methods, and then those of one with twice their EER."""
    methods = simulate(rng, scenario, EQUAL_METHODS + 1)
    loss = separation(scenario) - separation(scenario._replace(eer=2 * scenario.eer))
    for split in methods[-1]:
        split.scores[split.genuine_rows, split.owner[split.genuine_rows]] -= loss
    return methods


def on_splits(scenario, rng, seed):
    thresholds = [separation(scenario) / 2] * scenario.splits
    methods = methods_of(rng, scenario)
    return [resample(splits, thresholds=thresholds, seed=seed) for splits in methods]


def on_folds(scenario, folds, rng, seed):
    """Each person is in one fold, and is compared only with the people of that fold."""

    def fold(claims, people):
        rows = np.isin(claims.owner, people)
        owner = people.searchsorted(claims.owner[rows])
        return Claims(claims.scores[rows][:, people], owner, identity=people)

    parts = np.array_split(np.arange(scenario.people), folds)
    methods = methods_of(rng, scenario)
    return [resample([fold(claims, part) for part in parts], seed=seed) for (claims,) in methods]


def on_pairs(scenario, rng, seed):
    """Each probe is in one matched pair, and in one mismatched pair with a random person."""
    methods = methods_of(rng, scenario)
    owner = methods[0][0].owner
    other = (owner + rng.integers(1, scenario.people, owner.size)) % scenario.people
    claimed = np.stack([owner, other])
    people = np.stack([np.stack([owner, owner]), claimed], axis=-1)
    scores = [claims.scores[np.arange(owner.size), claimed] for (claims,) in methods]
    threshold = separation(scenario) / 2
    return [resample_pairs(each, people, each >= threshold, seed) for each in scores]


CASES = {
    "15 × 5, EER 10%": partial(on_splits, Scenario(15, 5, 0.10, 0.3)),
    "40 × 5, EER 10%": partial(on_splits, Scenario(40, 5, 0.10, 0.3)),
    "40 × 5, EER 10%, very unlike people": partial(on_splits, Scenario(40, 5, 0.10, 0.6)),
    "40 × 5, EER 2%": partial(on_splits, Scenario(40, 5, 0.02, 0.3)),
    "100 × 2 and 35 strangers, EER 5%": partial(on_splits, Scenario(100, 2, 0.05, 0.3, 35)),
    "40 × 9 in 5 folds, EER 10%": partial(on_folds, Scenario(40, 9, 0.10, 0.3), 5),
    "40 × 9 in 10 folds, EER 10%": partial(on_folds, Scenario(40, 9, 0.10, 0.3), 10),
    "100 × 3 as 600 pairs, EER 10%": partial(on_pairs, Scenario(100, 3, 0.10, 0.3)),
}


def p_values(case, runs):
    """For each measure, (runs, 7): those of the six equal pairs, and of the unequal one."""
    rng = np.random.default_rng(0)
    pairs = [*combinations(range(EQUAL_METHODS), 2), (0, EQUAL_METHODS)]
    found = {}
    for run in range(runs):
        draws = case(rng, run)
        for measure in [name for name in draws[0] if name not in ("far", "frr")]:
            row = [paired_difference(draws[a][measure], draws[b][measure]).p for a, b in pairs]
            found.setdefault(measure, []).append(row)
    return {measure: np.array(rows) for measure, rows in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    header = ["People × probes", "Measure", *(f"p < {level}" for level in LEVELS), "Holm", "Power"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for name, case in CASES.items():
        for measure, found in p_values(case, runs).items():
            equal, unequal = found[:, :-1], found[:, -1]
            shares = [f"{100 * np.mean(equal < level):.2f}" for level in LEVELS]
            any_false = np.mean([min(holm(row)) < 0.05 for row in equal])
            shares += [f"{100 * any_false:.1f}", f"{100 * np.mean(unequal < 0.05):.0f}"]
            print(f"| {name} | {measure} |", " | ".join(shares), "|", flush=True)


if __name__ == "__main__":
    main()
