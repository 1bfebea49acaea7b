"""A lesson: eigenfaces against ICA. All span one space, so what is the difference?

    python examples/lesson.py [FOLDER_OF_FACES]

It writes lesson/report.html, which shows faces. Without a folder it takes the ORL faces.
"""

import sys

import numpy as np

import facespace

faces = facespace.load_faces(sys.argv[1]) if len(sys.argv) > 1 else facespace.load_sample()
seen = facespace.explore(faces, "fisherfaces")


def kurtosis(rows):
    """How much heavier each row's tails are than a Gaussian's, on average. Sparse is high."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return np.mean((centred**4).mean(axis=1) / centred.var(axis=1) ** 2) - 3


print("        Error in grey levels      Kurtosis of")
print("        10 components    all    images  weights")
for name in ("PCA", "ICA I", "ICA II"):
    space = seen.spaces[name]
    weights = space.transform(seen.faces)
    few = np.std(space.inverse_transform(weights[:, :10]) - seen.faces)
    every = np.std(space.inverse_transform(weights) - seen.faces)
    images = space.basis_images.reshape(len(space.basis_images), -1)
    print(f"{name:8}{few:13.1f}{every:7.1f}{kurtosis(images):10.1f}{kurtosis(weights.T):9.1f}")

print("PCA rebuilds best from few. ICA I has sparse images, and ICA II sparse weights.")
print(f"Now look at them: {seen.write('lesson')}")
