"""The illustrations of a report: mean faces, basis images, learned filters and the worst errors."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from facespace.arrays import Array
from facespace.embedders.face_space import is_on_pixels
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.split_scores import SplitLabels, SplitScores
from facespace.method import Method
from facespace.metrics import Claims

_TILES_PER_ROW = 8
# This many errors of each kind are shown.
_ERRORS_SHOWN = 6
# Tiles narrower than _SMALL_WIDTH pixels are enlarged to _ENLARGED_WIDTH.
_SMALL_WIDTH = 32
_ENLARGED_WIDTH = 128


@dataclass(frozen=True)
class Illustration:
    """A PNG image for the page, with its title and caption."""

    title: str
    caption: str
    png: bytes


def basis_illustrations(evaluation: Evaluation, *, photos: bool) -> Iterator[Illustration]:
    """Illustrate what each method learned on the first split, where images can show that.

    The mean face and the basis images are shown only with `photos`. A face network can take any of
    them for one of the training people, even the mean of dozens, and no simple test tells which.
    """
    for result in evaluation.results + evaluation.controls:
        scored = result.per_split[0]
        chain = scored.chain
        if chain is None:
            continue
        learned = chain.embedder.learned
        banks = [learned[name] for name in sorted(learned) if name.startswith("filters")]
        if banks:
            tiles = [signed(kernel) for bank in banks for kernel in bank]
            yield Illustration(result.method, "The learned filters.", tiled_png(tiles))
        # A saved model has no spectrum, which the basis images need.
        elif photos and is_on_pixels(chain) and scored.spectrum is not None:
            assert chain.subspace is not None
            mean = chain.subspace.mean - chain.subspace.mean.min()
            mean_face = 255 * mean / (mean.max() or 1)
            images = [mean_face, *map(signed, basis_images(scored))]
            tiles = [image.reshape(chain.method.height, chain.method.width) for image in images]
            caption = "The mean face, then the first basis images."
            yield Illustration(result.method, caption, tiled_png(tiles))


def basis_images(scored: SplitScores) -> Array:
    """The first few basis images of a method on pixels, as an array (count, pixels).

    Let P hold the principal axes, Λ their variances and y a face's coordinates along them. The
    embedding is z = Tᵀy, so its axes are the columns of P T. ICA's architecture 1 gives the
    images that z mixes instead, which are the columns of P T⁻ᵀ.

    Architecture 2 also gives the images that z mixes, cov(x, z) = P Λ T. Each is often
    close to one person's photo, since that is the sparsest thing in a training set.
    """
    assert scored.chain is not None and scored.spectrum is not None
    method = scored.method
    weights = scored.chain.projection.transform
    assert weights is not None and scored.chain.subspace is not None
    if _unmixes_faces(method):
        weights = scored.spectrum[: len(weights), None] * weights
    elif method.ica != "none" and method.architecture == 1 and method.discriminant == "none":
        weights = np.linalg.pinv(weights).T
    count = _TILES_PER_ROW - 1  # the mean face takes the row's first tile
    return weights[:, :count].T @ scored.chain.subspace.axes


def _unmixes_faces(method: Method) -> bool:
    """Whether the method is ICA's architecture 2, which makes a face's coefficients independent."""
    return method.ica != "none" and method.architecture == 2


def worst_errors(evaluation: Evaluation) -> Iterator[Illustration]:
    """Illustrate the first method's worst errors on the first split.

    These are the lowest genuine and the highest impostor scores. Each shows the probe beside an
    enrolled image of the person claimed.
    """
    experiment = evaluation.experiment
    scored = evaluation.results[0].per_split[0]
    labels = scored.labels
    if scored.method.features == "given":  # features made elsewhere come with no aligned faces
        return
    test = scored.test
    crops = experiment.crops(scored.method)
    if scored.method.uses_network:
        crops = crops["pixels"]
    faces = experiment.protocol.faces
    # Each claim is the probe's row, the claimed person's column and the score.
    genuine = zip(test.genuine_rows, test.owner[test.genuine_rows], test.genuine, strict=True)
    for title, claims, highest_first in (
        ("Low genuine", genuine, False),
        ("High impostor", _best_impostor_claims(test), True),
    ):
        finite = [(row, column, score) for row, column, score in claims if np.isfinite(score)]
        finite.sort(key=lambda claim: claim[2], reverse=highest_first)
        for row, column, score in finite[:_ERRORS_SHOWN]:
            probe = labels.split.test[row]
            enrolled = _enrolled_face(labels, column)
            caption = f"{faces[probe].name} as {faces[enrolled].subject} ({faces[enrolled].name})"
            png = tiled_png(crops[[probe, enrolled]])
            yield Illustration(f"{title} score, {score:.3g}", caption, png)


def _best_impostor_claims(test: Claims) -> Iterator[tuple[int, int, float]]:
    """The row, column and score of each probe's best claim to be somebody else."""
    for rows, block in test.row_blocks(test.impostor_rows):
        scores = np.where(test.others(rows) & np.isfinite(block), block, -np.inf)
        yield from zip(rows, scores.argmax(axis=1), scores.max(axis=1), strict=True)


def _enrolled_face(labels: SplitLabels, column: int) -> int:
    """The first image that the person of this column enrolled."""
    enrolled = labels.split.enroll
    return int(enrolled[labels.owner[enrolled] == column][0])


def signed(image: Array) -> Array:
    """Scale an image of signed values to grey levels, with zero as middle grey."""
    return 127.5 + 127.5 * image / (np.abs(image).max() or 1)


def tiled_png(tiles: Sequence[Array] | Array, per_row: int = _TILES_PER_ROW) -> bytes:
    """Lay out grey tiles in rows, as one PNG. Small tiles are enlarged without smoothing."""
    height, width = tiles[0].shape
    if width < _SMALL_WIDTH:
        height = _ENLARGED_WIDTH * height // width
        width = _ENLARGED_WIDTH
    gap = max(2, width // 24)
    columns = min(len(tiles), per_row)
    rows = math.ceil(len(tiles) / columns)
    sheet_width = columns * (width + gap) - gap
    sheet_height = rows * (height + gap) - gap
    sheet = Image.new("L", (sheet_width, sheet_height), 255)
    for place, tile in enumerate(tiles):
        image = Image.fromarray(tile.round().astype(np.uint8))
        row, column = divmod(place, columns)
        corner = column * (width + gap), row * (height + gap)
        sheet.paste(image.resize((width, height), Image.Resampling.NEAREST), corner)
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()
