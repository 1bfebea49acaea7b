"""The explorer: one page of pictures that show what PCA and ICA do to faces."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from facespace.arrays import Array, unit_rows
from facespace.datasets import Faces
from facespace.embedders import NetworkSource, with_network
from facespace.evaluation.exploration import ExploredFaces, fit_explored_faces
from facespace.images import DetectorSource
from facespace.method import DEFAULT_METHOD, MethodSource, load_method
from facespace.report.canvas import Plot, add_legend, finish, house_style, look, new_axes
from facespace.report.folder import holding
from facespace.report.illustrations import Illustration, signed, tiled_png
from facespace.report.page import PAGE, publish, render

_BASIS_SHOWN = 16
_COMPONENTS_WALKED = 3
# A walk goes this many standard deviations from the mean face.
_STEPS = np.linspace(-3.5, 3.5, 8)
_COUNTS = (0, 1, 2, 3, 5, 8, 12, 16, 20, 30, 40, 50)
_MEANINGS = {
    "PCA": "Eigenfaces: the directions in which these faces vary most. Each covers the whole face.",
    "ICA I": "The images themselves are made independent, so each tends to be one part of a face.",
    "ICA II": "The weights are made independent, so each image tends to be a few people's look.",
}


class Exploration(ExploredFaces):
    """What `explore` fitted, which can be written as a page."""

    def write(self, out: str | os.PathLike[str]) -> Path:
        """Write report.html, a page that shows people's faces, and return its path.

        Parameters
        ----------
        out
            The folder to write to. Of what is there, only an earlier such page is replaced.

        Examples
        --------
        >>> facespace.explore(facespace.load_sample()[:40], "eigenfaces").write("lesson").name
        'report.html'
        """
        with house_style():
            maps = [_map(self, name) for name in self.embeddings]
        bases = [
            Illustration(
                name,
                _MEANINGS.get(name, "The method's own first basis images."),
                tiled_png([signed(image) for image in space.basis_images[:_BASIS_SHOWN]]),
            )
            for name, space in self.spaces.items()
        ]
        page = render(
            "explore.html",
            count=len(self.faces),
            people=len(set(self.subjects)),
            mean=Illustration("The mean face, then some aligned faces", "", _mean_and_faces(self)),
            bases=bases,
            frames=list(_rebuilt(self)),
            walks=list(_walks(self)),
            maps=maps,
            codes=list(_codes(self)),
            notes=self.notes,
        )
        return publish({PAGE: holding(page)}, out)


def explore(
    faces: Faces | str | Path,
    method: MethodSource = DEFAULT_METHOD,
    *,
    align: str = "auto",
    detector: DetectorSource = None,
    network: NetworkSource = None,
) -> Exploration:
    """Fit PCA and both architectures of ICA to faces, so as to look at what they learn.

    Parameters
    ----------
    faces
        Labelled faces, or the path of a folder or a manifest. At most 600 are used, 10 a person.
    method
        The method whose map of people stands beside PCA's. One on pixels shows its basis too.
    align, detector, network
        How faces are found, and a copy of the network's file, as in `facespace.evaluate`.

    Examples
    --------
    >>> seen = facespace.explore(facespace.load_sample()[:40], "eigenfaces")
    >>> space = seen.spaces["ICA I"]
    >>> space.inverse_transform(space.transform(seen.faces[:2])).shape == seen.faces[:2].shape
    True
    """
    chosen = with_network(load_method(method), network)
    return Exploration(**vars(fit_explored_faces(faces, chosen, align=align, detector=detector)))


def _grey(images: Sequence[Array] | Array) -> bytes:
    return tiled_png(np.clip(images, 0, 255))


def _mean_and_faces(seen: Exploration) -> bytes:
    firsts = np.sort(np.unique(seen.subjects, return_index=True)[1])
    return _grey([seen.spaces["PCA"].mean_face, *seen.faces[firsts[:7]]])


def _rebuilt(seen: Exploration) -> Iterator[Illustration]:
    """The first face beside its reconstructions, from more and more components."""
    spaces = [seen.spaces[name] for name in _MEANINGS]
    components = [space.transform(seen.faces[:1]) for space in spaces]
    most = components[0].shape[1]
    for count in [*(count for count in _COUNTS if count < most), most]:
        rebuilt = [
            space.inverse_transform(weights[:, :count])[0]
            for space, weights in zip(spaces, components, strict=True)
        ]
        caption = f"From left to right: the face, {', '.join(_MEANINGS)}."
        yield Illustration(f"{count} of {most}", caption, _grey([seen.faces[0], *rebuilt]))


def _walks(seen: Exploration) -> Iterator[Illustration]:
    for name in _MEANINGS:
        space = seen.spaces[name]
        deviations = space.transform(seen.faces).std(axis=0)
        moves = np.diag(deviations)[:_COMPONENTS_WALKED]
        walked = np.concatenate([np.outer(_STEPS, move) for move in moves])
        yield Illustration(name, "", _grey(space.inverse_transform(walked)))


def _map(seen: Exploration, name: str) -> Plot:
    """Some people's photos, on the two directions in which their embeddings differ most."""
    embeddings = seen.embeddings[name]
    if name != "PCA":
        embeddings = unit_rows(embeddings)
    left, lengths, _ = np.linalg.svd(embeddings - embeddings.mean(axis=0), full_matrices=False)
    points = np.pad(left * lengths, ((0, 0), (0, 1)))[:, :2]
    subjects = seen.subjects[seen.mapped]
    people = [str(person) for person in dict.fromkeys(subjects)]
    axes = new_axes("First direction", "Second direction", legend=people)
    marks = []
    for style, person in enumerate(people):
        (mark,) = axes.plot(*points[subjects == person].T, **look(style))
        mark.set_linestyle("none")
        marks.append(mark)
    add_legend(axes, marks, people)
    is_new = seen.held_out and name != "PCA"
    caption = "Fitted without these people." if is_new else "Fitted with these very photos."
    return finish(axes, "people", name, caption)


def _codes(seen: Exploration) -> Iterator[Illustration]:
    filters = tiled_png([signed(kernel) for kernel in seen.filters], per_row=len(seen.filters))
    yield Illustration("The learned ICA filters", "Learned from small patches of faces.", filters)
    signs = np.stack([cv2.filter2D(seen.lit_face, -1, kernel) > 0 for kernel in seen.filters])
    caption = "White where each filter's response is positive."
    yield Illustration("Their signs", caption, tiled_png(255.0 * signs, per_row=len(signs)))
    codes = np.tensordot(2 ** np.arange(len(signs)), signs, axes=1)
    code_map = 255 * codes / (2 ** len(signs) - 1)
    caption = (
        "The face with its light evened out, and each pixel's code as a grey level. A code is the "
        "signs read as one binary number. ica-codes counts the codes in each part of the face."
    )
    lit = signed(seen.lit_face - seen.lit_face.mean())
    yield Illustration("A face's code map", caption, tiled_png([lit, code_map]))
