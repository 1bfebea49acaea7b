"""How often the 95% intervals hold the truth, on simulated people.

    python benchmarks/interval_coverage.py [--runs 400]

A genuine score is d + s·gᵢ + noise, where gᵢ makes person i easy or hard. An impostor score of
i as j is s·(aᵢ + bⱼ + cᵢⱼ)/√3 + noise. Both have variance 1, of which s² comes from the people,
so the true EER is Φ(−d/2), and so are the true FAR and FRR at the threshold d/2.
"""

import argparse
from collections import Counter
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from facespace.metrics import Claims, interval, paired_difference, resample

MEASURES = ("rank1", "eer", "far", "frr", "hter", "paired rank1", "paired eer")


class Scenario(NamedTuple):
    people: int
    probes: int
    eer: float
    person_share: float
    strangers: int = 0
    splits: int = 1


SCENARIOS = [
    Scenario(15, 5, 0.10, 0.3),
    Scenario(40, 5, 0.10, 0.0),
    Scenario(40, 5, 0.10, 0.3),
    Scenario(40, 5, 0.10, 0.6),
    Scenario(40, 5, 0.02, 0.3),
    Scenario(40, 5, 0.003, 0.3),
    Scenario(40, 5, 0.05, 0.3, splits=3),
    Scenario(38, 30, 0.02, 0.3),
    Scenario(38, 30, 0.003, 0.6),
    Scenario(100, 1, 0.05, 0.3),
    Scenario(100, 2, 0.05, 0.3, strangers=35),
    Scenario(200, 3, 0.01, 0.3),
    Scenario(500, 2, 0.02, 0.3),
]


def separation(scenario):
    return -2 * NormalDist().inv_cdf(scenario.eer)


def simulate(rng, scenario, methods=2):
    """For each of some equally good methods, its splits of one sample of people."""
    people, everyone = scenario.people, scenario.people + scenario.strangers
    owner = np.repeat(np.arange(everyone), scenario.probes)
    own = np.eye(everyone, people, dtype=bool)

    def effects():
        impostor = rng.normal(size=(everyone, 1)) + rng.normal(size=people)
        impostor += rng.normal(size=own.shape)
        return np.where(own, rng.normal(size=(everyone, 1)), impostor / np.sqrt(3))[owner]

    def noise():
        return rng.normal(size=(owner.size, people))

    def partly_shared(shared, draw):  # methods tend to fail on the same people and images
        return np.sqrt(0.7) * shared + np.sqrt(0.3) * draw()

    common, images = effects(), [noise() for _ in range(scenario.splits)]
    results = []
    for _ in range(methods):
        means = separation(scenario) * own[owner]
        means += np.sqrt(scenario.person_share) * partly_shared(common, effects)
        scores = (
            means + np.sqrt(1 - scenario.person_share) * partly_shared(shared, noise)
            for shared in images
        )
        results.append([Claims(split, owner, not scenario.strangers) for split in scores])
    return results


def true_rank1(scenario):
    """The chance that a genuine score beats those against the other people, by quadrature."""
    shared = scenario.person_share / 3  # aᵢ lifts all of a probe's impostor scores together
    nodes = np.linspace(-8, 8, 4001)
    density = np.exp(-(nodes**2) / 2)
    lead = (separation(scenario) + np.sqrt(1 + shared) * nodes) / np.sqrt(1 - shared)
    return np.average(ndtr(lead) ** (scenario.people - 1), weights=density)


def coverage(scenario, runs):
    """The share of runs in which each measure's interval holds its true value."""
    rng = np.random.default_rng(0)
    truth = dict.fromkeys(MEASURES[1:5], scenario.eer) | {"rank1": true_rank1(scenario)}
    thresholds = [separation(scenario) / 2] * scenario.splits
    hits = Counter()
    for run in range(runs):
        first, second = (
            resample(splits, thresholds=thresholds, seed=run) for splits in simulate(rng, scenario)
        )
        for measure, value in truth.items():
            low, high = interval(first[measure])
            hits[measure] += low <= value <= high
        for measure in ("rank1", "eer"):
            difference = paired_difference(first[measure], second[measure])
            hits[f"paired {measure}"] += difference.low <= 0 <= difference.high
    return {measure: hits[measure] / runs for measure in MEASURES}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    print("| People × probes | True EER | Variance from people |", " | ".join(MEASURES), "|")
    print("|---" * (3 + len(MEASURES)) + "|")
    for scenario in SCENARIOS:
        name = f"{scenario.people} × {scenario.probes}"
        name += f", {scenario.strangers} strangers" * bool(scenario.strangers)
        name += f", {scenario.splits} splits" * (scenario.splits > 1)
        shares = " | ".join(f"{100 * share:.0f}" for share in coverage(scenario, runs).values())
        print(
            f"| {name} | {scenario.eer:.1%} | {scenario.person_share:.0%} | {shares} |", flush=True
        )


if __name__ == "__main__":
    main()
