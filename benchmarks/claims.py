"""Which of the two papers' claims hold on ORL, Extended Yale B and MUCT, as Markdown tables.

    python benchmarks/claims.py DATA PROTOCOLS [--out DIR] [--papers PAPER...]

DATA holds the folders orl, yaleb and muct, and PROTOCOLS the protocol files named below.
"""

import argparse
from pathlib import Path

import facespace
from facespace.evaluation.display import points
from facespace.papers import Reproduction

# Each column's title, folder and protocol file. Without a file, the paper's default is taken.
RUNS = {
    "liu-wechsler": [
        ("ORL", "orl", None),
        ("Yale B", "yaleb", None),
        ("Yale B, light", "yaleb", "yaleb-light.csv"),
        ("MUCT", "muct", "muct-liu.csv"),
    ],
    "havran": [
        ("ORL", "orl", None),
        ("Yale B", "yaleb", None),
        ("Yale B, light", "yaleb", "yaleb-light.csv"),
        ("MUCT", "muct", "muct-lausanne.csv"),
    ],
}
WORDS = {"holds": "**holds**", "does not hold": "**does not hold**", "too close to call": "close"}


def table(runs: dict[str, Reproduction]) -> str:
    fullest = max(runs.values(), key=lambda run: len(run.claims))
    titles = [title + " (optimistic)" * run.optimistic for title, run in runs.items()]
    cells = [
        {
            found.claim: f"{WORDS[found.verdict]}, {points(found.difference.mean, 1)}"
            for found in run.claims
        }
        for run in runs.values()
    ]
    rows = [["Claim", "Source", *titles], ["---"] * (2 + len(runs))]
    rows += [
        [found.claim, found.source, *(column.get(found.claim, "left out") for column in cells)]
        for found in fullest.claims
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def network_cost(run: Reproduction) -> float:
    results = run.evaluation.results
    (network,) = (result for result in results if "network" in result.method)
    angle, measure = run.evaluation["ICA, angle"], network.error_measure
    return getattr(network, measure) - getattr(angle, measure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("protocols", type=Path)
    parser.add_argument("--out", type=Path, help="also write each run's report under this folder")
    parser.add_argument("--papers", nargs="+", choices=RUNS, default=list(RUNS))
    arguments = parser.parse_args()
    for paper in arguments.papers:
        runs = {}
        for title, folder, file in RUNS[paper]:
            protocol = file and arguments.protocols / file
            runs[title] = facespace.reproduce(paper, arguments.data / folder, protocol=protocol)
            if arguments.out:
                runs[title].write(arguments.out / f"{paper}-{Path(file or folder).stem}")
        print(f"### {runs[title].title}\n\n{table(runs)}\n", flush=True)
        if paper == "havran":
            gaps = (f"{title} {points(network_cost(run), 1)}" for title, run in runs.items())
            print(f"The neural network's error minus the angle's: {', '.join(gaps)}.")


if __name__ == "__main__":
    main()
