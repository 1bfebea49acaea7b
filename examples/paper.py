"""A two-page paper's tables and figures: three methods on two data sets.

    python examples/paper.py [FOLDER_OF_FACES ANOTHER_FOLDER]
    cd paper && pdflatex paper && pdflatex paper

Without folders it takes the ORL faces, as they are and at a quarter of their width and height.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

import facespace
from facespace.report import figures


def gradients(face):
    """Your own extractor goes here: from one aligned grey face to one vector."""
    return np.gradient(face[::2, ::2])


if len(sys.argv) > 1:
    sets = {Path(folder).name: facespace.load_faces(folder) for folder in sys.argv[1:]}
else:
    orl = facespace.load_sample()
    small = facespace.Faces.from_images([face.source[::4, ::4] for face in orl], orl.subjects)
    sets = {"ORL": orl, "Small ORL": small}

methods = {"Gradients": gradients, "Eigenfaces": "eigenfaces", "Havran": "havran-ica"}
# All three see the same light and compare by the same measure, so only their features differ.
shared = {"protocol": "random:4x2", "settings": {"light": "equalize", "metric": "angle"}}
found = facespace.evaluate(sets, methods, degrade={"blur": "0:6:2"}, **shared)

out = Path("paper")
out.mkdir(exist_ok=True)
for name, table in found.tables().items():
    (out / f"{name}.tex").write_text(table.to_latex(), encoding="utf-8")
    (out / f"{name}.csv").write_text(table.to_csv(), encoding="utf-8")
for number, (label, faces) in enumerate(sets.items(), 1):
    swept = facespace.sweep(faces, methods, vary={"pca": "10:70:15"}, **shared)
    figures(swept)["sweep-pca"].savefig(out / f"components-{number}.pdf")
    figures(found[label])["blur-eer"].savefig(out / f"blur-{number}.pdf")

# The text is yours to edit, so a second run leaves it alone.
if not (out / "paper.tex").exists():
    shutil.copy(Path(__file__).with_suffix(".tex"), out / "paper.tex")

gaps = found.differences("eer")
for data, first, second, gap, p in zip(
    *(gaps[column] for column in ("data", "first", "second", "difference", "p_holm")), strict=True
):
    verdict = "a clear difference" if p < 0.05 else "too close to call"
    print(f"{data}: the EER of {first} minus that of {second} is {gap:+.1%}, {verdict}")
