"""The images of a report: mean faces, basis images, learned filters and the worst errors."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from facespace.arrays import Array
from facespace.evaluation.experiment import Roster
from facespace.evaluation.results import Evaluation, Outcome
from facespace.method import Method
from facespace.metrics import Claims

_ACROSS, _WORST, _TILE = 8, 6, 128
# The mean and the axes of fewer people are as good as their photos.
_CROWD = 5


@dataclass(frozen=True)
class Illustration:
    title: str
    caption: str
    png: bytes


def basis_pictures(evaluation: Evaluation, *, photos: bool) -> Iterator[Illustration]:
    """What each method learned on the first split, where that can be shown as images."""
    for result in evaluation.results + evaluation.controls:
        chain = result.outcomes[0].chain
        if chain is None:
            continue
        learned, method = chain.embedder.learned, chain.method
        roster = result.outcomes[0].roster
        crowd = len(np.unique(roster.subjects[roster.split.train])) >= _CROWD
        if banks := [learned[name] for name in sorted(learned) if name.startswith("filters")]:
            tiles = [_signed(kernel) for bank in banks for kernel in bank]
            yield Illustration(result.method, "The learned filters.", _png(tiles))
        elif method.features == "pixels" and chain.subspace is not None and (crowd or photos):
            mean = chain.subspace.mean - chain.subspace.mean.min()
            basis = basis_images(result.outcomes[0], patterns=photos)
            images = [255 * mean / (mean.max() or 1), *map(_signed, basis)]
            tiles = [image.reshape(method.height, method.width) for image in images]
            kind = "basis images" if photos or not _unmixes_faces(method) else "unmixing filters"
            yield Illustration(result.method, f"The mean face, then the first {kind}.", _png(tiles))


def basis_images(outcome: Outcome, *, patterns: bool = False) -> Array:
    """(count, pixels): the axes P T of the features z = Tᵀy; in architecture 1, P T⁻ᵀ.

    With `patterns`, architecture 2 gives the images that its features mix, cov(x, z) = P Λ T. Each
    is often close to one person's photo, since that is the sparsest thing in a training set.
    """
    assert outcome.chain is not None and outcome.spectrum is not None
    method, weights = outcome.method, outcome.chain.projection.transform
    assert weights is not None and outcome.chain.subspace is not None
    if patterns and _unmixes_faces(method):
        weights = outcome.spectrum[: len(weights), None] * weights
    elif method.ica != "none" and method.architecture == 1 and method.discriminant == "none":
        weights = np.linalg.pinv(weights).T
    return weights[:, : _ACROSS - 1].T @ outcome.chain.subspace.axes


def _unmixes_faces(method: Method) -> bool:
    return method.ica != "none" and method.architecture == 2


def worst_errors(evaluation: Evaluation) -> Iterator[Illustration]:
    """The first method's lowest genuine and highest impostor scores, on the first split."""
    experiment, result = evaluation.experiment, evaluation.results[0]
    outcome, roster = result.outcomes[0], result.outcomes[0].roster
    if outcome.method.features == "given":  # features made elsewhere come with no aligned faces
        return
    test, crops, faces = outcome.test, experiment.crops(outcome.method), experiment.protocol.faces
    genuine = zip(test.genuine_rows, test.owner[test.genuine_rows], test.genuine, strict=True)
    for title, claims, sign in (("Low genuine", genuine, 1), ("High impostor", _rivals(test), -1)):
        scored = [claim for claim in claims if np.isfinite(claim[2])]
        for row, column, score in sorted(scored, key=lambda claim: sign * claim[2])[:_WORST]:
            probe, enrolled = roster.split.test[row], _enrolled_face(roster, column)
            caption = f"{faces[probe].name} as {faces[enrolled].subject} ({faces[enrolled].name})"
            yield Illustration(
                f"{title} score, {score:.3g}", caption, _png(crops[[probe, enrolled]])
            )


def _rivals(test: Claims) -> Iterator[tuple[int, int, float]]:
    """Each probe's best score as somebody else."""
    for rows, block in test.row_blocks(test.impostor_rows):
        scores = np.where(test.others(rows) & np.isfinite(block), block, -np.inf)
        yield from zip(rows, scores.argmax(axis=1), scores.max(axis=1), strict=True)


def _enrolled_face(roster: Roster, column: int) -> int:
    """The first image that the person of this column enrolled."""
    enrolled = roster.split.enroll
    return int(enrolled[roster.owner[enrolled] == column][0])


def _signed(image: Array) -> Array:
    """Grey levels with zero in the middle."""
    return 127.5 + 127.5 * image / (np.abs(image).max() or 1)


def _png(tiles: Sequence[Array] | Array) -> bytes:
    """Tiles of grey levels in rows. Small ones are enlarged, with their pixels left sharp."""
    height, width = tiles[0].shape
    if width < 32:
        height, width = _TILE * height // width, _TILE
    gap, across = max(2, width // 24), min(len(tiles), _ACROSS)
    size = across * (width + gap) - gap, -(-len(tiles) // across) * (height + gap) - gap
    sheet, file = Image.new("L", size, 255), io.BytesIO()
    for place, tile in enumerate(tiles):
        image = Image.fromarray(tile.round().astype(np.uint8))
        row, column = divmod(place, across)
        corner = column * (width + gap), row * (height + gap)
        sheet.paste(image.resize((width, height), Image.Resampling.NEAREST), corner)
    sheet.save(file, "PNG")
    return file.getvalue()
