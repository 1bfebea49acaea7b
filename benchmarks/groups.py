"""Error rates by sex on MUCT, at one shared threshold, as a Markdown table.

    python benchmarks/groups.py

The sex is MUCT's own label: the letter after the hyphen in each file's name.
"""

import pandas as pd
from common import data, header, network, row, yunet

import facespace

METHODS = ["ica-fused", "ica-codes", "havran-ica"]


def with_interval(group, measure):
    low, high = group.intervals[measure]
    return f"{100 * getattr(group, measure):.2f} ({100 * low:.1f}-{100 * high:.1f})"


def main():
    folder = data() / "muct"
    manifest = pd.read_csv(folder / "faces.csv", dtype=str)
    manifest["sex"] = manifest.path.str.extract("-([fm])")[0].map({"f": "Female", "m": "Male"})
    manifest["path"] = [str(folder / name) for name in manifest.path]
    faces = facespace.load_faces(manifest)
    files = {"detector": yunet(), "network": network()}
    found = facespace.evaluate(faces, METHODS, protocol="unseen", by="sex", controls=False, **files)
    print(found.experiment.protocol.description)
    header("Method", "Probes", "People", "FAR %", "FRR %")
    for method, groups in found.groups.items():
        for group in groups:
            rates = (with_interval(group, measure) for measure in ("far", "frr"))
            row(f"`{method}`", group.group, str(group.people), *rates)


if __name__ == "__main__":
    main()
