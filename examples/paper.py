"""For a paper: a table that compares your extractor with others, and a figure of robustness.

    python examples/paper.py [FOLDER_OF_FACES]

It writes comparison.tex and robustness.pdf. Without a folder it takes the ORL faces.
"""

import sys
from pathlib import Path

import numpy as np

import facespace
from facespace.report import figures


def gradients(face):
    """Your own extractor goes here: from one aligned grey face to one vector."""
    return np.gradient(face[::2, ::2].astype(float))


faces = facespace.load_faces(sys.argv[1]) if len(sys.argv) > 1 else facespace.load_sample()
methods = [gradients, "eigenfaces", "havran-ica"]
found = facespace.evaluate(faces, methods, protocol="first:3", degrade={"blur": "0:6:2"})

Path("comparison.tex").write_text(found.to_latex(), encoding="utf-8")
figures(found)["blur-eer"].savefig("robustness.pdf")

gap = found["gradients"].minus(found["eigenfaces"], "eer")
print(f"EER, gradients minus eigenfaces: {gap.mean:+.1%} (95%: {gap.low:+.1%} to {gap.high:+.1%})")
