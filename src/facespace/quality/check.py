"""Checking whether a photo of a face is fit to be enrolled.

Two strangers score high together when their photos share a fault. Size, pose, exposure and focus
are measured directly. Every other fault is found by how unlike the training faces it makes the
photo's codes: all over, as noise does, in one place, as a scarf does, or in the finest texture.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from facespace.arrays import Array, spans
from facespace.embedders import Embedder, embedder_for
from facespace.embedders.code_histograms import BANKS, BLOCK_ROWS, block_histograms, learn_filters
from facespace.embedders.codes import all_histograms
from facespace.embedders.grey import frame_of
from facespace.embedders.light import normalize_light
from facespace.embedders.likeness import block_likeness, learn_likeness
from facespace.images import FoundFace
from facespace.images.geometry import eye_points
from facespace.method import Method
from facespace.parallel import parallel_map, single_threaded_blas
from facespace.quality.conditions import (
    CONDITIONS,
    conditions,
    count_conditions,
    learn_conditions,
    summaries,
)
from facespace.quality.texture import learn_texture, strangeness, textures

# Whatever the model's own method, the check sees faces through the coarse bank of these codes.
_CODES = Method(
    features="codes",
    width=96,
    height=112,
    eye_gap=0.45,
    eye_height=0.44,
    light="high-pass",
    copies=32,
    mirror=True,
)
_BANK = BANKS[1]
_MOST_FACES, _ROWS = 300, 600
_BATCH = 64

# Each reading of a face is higher for a better photo. Its three numbers are the lowest usable
# value, the value from which a photo counts as good, and a slack. If the training photos are poorer
# than that, the first drops to the slack below their poorest, and the second to their median.
_READINGS = {
    "size": (18.0, 26.0, 2.0),  # the eye distance in pixels
    "frontal": (-0.4, -0.2, 0.05),  # minus the turn; the limit is about 40 degrees
    "exposed": (-0.08, -0.005, 0.05),  # minus the share of the face that is pure white
    "sharp": (0.5, 0.85, 0.08),  # fine detail over coarse detail
    "likeness": (0.4, 0.75, 0.1),  # the mean over all blocks
    "local likeness": (0.15, 0.55, 0.15),  # the mean over the worst quarter of the inner blocks
    "usual": (-0.42, -0.2, 0.08),  # minus the shift that all blocks have in common
    "usual texture": (-3.0, -1.5, 0.5),  # minus the texture's strangeness
}
_LIMITS, _GOOD, _SLACKS = np.array(list(_READINGS.values()), np.float32).T
_POOR_SHARE = 0.02
# Mean histograms with a smaller squared length than this say too little about what a face is like.
_LEAST_AGREEMENT = 0.5
# A stored model has no covariances, and without them good photos' local likeness reads 0.12 lower.
_LOCAL_LIKENESS_FOR_STORED = 0.03
_WHITE = 250
# An unusual photo is put down to blur if it is no sharper than this, and to its exposure if this
# share of it is pure white.
_SOFT, _BRIGHT = 0.75, 0.08

_TOO_SMALL = "the face is too small. Move closer, or use a larger photo."
_TURNED = "the head is turned too far. Look at the camera."
_WASHED_OUT = "the face is washed out. Use less light, or a shorter exposure."
_BLURRED = "the face is blurred. Hold still, move closer, and check the focus."
_NOT_A_FACE = "there is no face, or most of it is covered. Show the whole face, from the front."
_GRAINY = "the face is too grainy, striped or compressed. Use more light, or the original photo."
_COVERED = "part of the face is covered or in deep shadow. Take off any mask, scarf or sunglasses."


class Assessment(NamedTuple):
    """What the check made of n faces."""

    # Each says what is wrong and what to change, and is None for a usable photo.
    faults: list[str | None]
    # (n,): 0 for a good photo, 1 for one that is only just usable, and higher for one with a fault.
    degradations: Array
    conditions: Array  # (n, c), with no columns unless the check was made `with_conditions`


@dataclass(frozen=True, eq=False)
class QualityCheck:
    """What usable faces look like. It holds only averages over the training set.

    Like an embedder, it cuts its own crop, to which it adds the face's size and turn.
    """

    learned: dict[str, Array]  # limits and, unless only plain checks can be made, the codes' arrays
    crop_size: tuple[int, int] | None = None  # of the training images, if they were ready crops
    method: Method = _CODES
    needs_landmarks = False

    @classmethod
    def from_codes(cls, embedder: Embedder, crop_size: tuple[int, int] | None) -> Self:
        """The best check of ready crops that can be made for a stored model which has none."""
        # How sharp its training faces were is not known, so blur is left to the codes to find.
        is_sharpness = np.array(list(_READINGS)) == "sharp"
        limits = np.where(is_sharpness, [[-1], [0]], [_LIMITS, _GOOD])
        limits[0, list(_READINGS).index("local likeness")] = _LOCAL_LIKENESS_FOR_STORED
        filters, means = embedder.learned.get("filters1"), embedder.learned.get("means1")
        if filters is None or means is None or np.vecdot(means, means).mean() < _LEAST_AGREEMENT:
            return cls({"limits": limits}, crop_size)
        likeness = learn_likeness(None, means, _BANK, filters, embedder.method)
        learned = {"limits": limits, "filters": filters, "means": means, "likeness": likeness}
        return cls(learned, crop_size, embedder.method)

    @property
    def crop_type(self) -> np.dtype[Any]:
        pixels = np.uint8, (self.method.height, self.method.width)
        return np.dtype([("pixels", *pixels), ("size", np.float32), ("turn", np.float32)])

    def cut(self, face: FoundFace) -> Array:
        """The aligned face, with its size and turn."""
        if face.eyes is None:
            # A ready crop is just large enough at half the width of the training crops.
            usual_width = self.crop_size[0] if self.crop_size else face.picture.size[0]
            size = 2 * _READINGS["size"][0] * face.picture.size[0] / usual_width
        else:
            left, right = eye_points(face.eyes)
            size = abs(right - left)
        return np.array((face.crop(frame_of(self.method)), size, face.turn), self.crop_type)

    def fit(self, crops: Array, *, for_network: bool = False) -> Self:
        """This check after learning from a bounded sample of the training set's crops."""
        crops = sample_of_crops(crops)
        copies = min(self.method.copies, _ROWS // len(crops) - 1)
        copied = embedder_for(self.method).with_copies(crops["pixels"], copies, seed=0)
        images = normalize_light(copied, self.method.light)
        with single_threaded_blas():
            filters = learn_filters(images[:: 1 + copies], _BANK, self.method)
            histograms = all_histograms(images, _BANK, filters, self.method)
            means = histograms.mean(axis=1, keepdims=True)
            likeness = learn_likeness(histograms - means, means, _BANK, filters, self.method)
            texture = learn_texture(images, copies, self.method)
        learned = {"filters": filters, "means": means, "likeness": likeness, **texture}
        readings, _ = replace(self, learned=learned)._readings(crops)
        poor, median = np.quantile(readings, [_POOR_SHARE, 0.5], axis=0)
        limits = np.minimum([_LIMITS, _GOOD], [poor - _SLACKS, median]).astype(np.float32)
        if for_network:
            # Pure white alone does not lift strangers under a network, however much there is.
            limits[0, list(_READINGS).index("exposed")] = -1
        return replace(self, learned=learned | {"limits": limits})

    def with_conditions(self, crops: Array) -> Self:
        """This fitted check, which then also gives conditions. Those of `crops` count as usual."""
        batches = [crops[span] for span in spans(len(crops), _BATCH)]
        read = [of_batch for _, of_batch in parallel_map(self._read, batches)]
        joined = {name: np.vstack([each[name] for each in read]) for name in read[0]}
        return replace(self, learned=self.learned | learn_conditions(joined))

    def without_conditions(self) -> Self:
        """The same check for a model whose templates have no conditions."""
        kept = [name for name in self.learned if not name.startswith(CONDITIONS)]
        return replace(self, learned={name: self.learned[name] for name in kept})

    def with_exposure_limit(self) -> Self:
        """This check of a network's model, for a model that pure white can mislead."""
        limits, exposed = self.learned["limits"].copy(), list(_READINGS).index("exposed")
        limits[0, exposed] = _LIMITS[exposed]
        return replace(self, learned=self.learned | {"limits": limits})

    def assess(self, crops: Array) -> Assessment:
        """Check one or more crops."""
        readings, of_photos = self._readings(crops)
        lowest, good = self.learned["limits"]
        degradations = ((good - readings) / (good - lowest)).max(axis=1, initial=0)
        return Assessment([self._fault(of_crop) for of_crop in readings], degradations, of_photos)

    def _fault(self, readings: Array) -> str | None:
        fails = dict(zip(_READINGS, readings < self.learned["limits"][0], strict=True))
        read = dict(zip(_READINGS, readings, strict=True))
        is_soft, is_bright = read["sharp"] < _SOFT, read["exposed"] < -_BRIGHT
        for is_wrong, advice in (
            (fails["size"], _TOO_SMALL),
            (fails["frontal"], _TURNED),
            (fails["exposed"] or (is_bright and any(fails.values())), _WASHED_OUT),
            (fails["sharp"] or (fails["usual"] and is_soft), _BLURRED),
            (fails["likeness"], _NOT_A_FACE),
            (fails["usual"] or fails["usual texture"], _GRAINY),
            (fails["local likeness"], _COVERED),
        ):
            if is_wrong:
                return advice
        return None

    def _readings(self, crops: Array) -> tuple[Array, Array]:
        """The readings (n, r) in the order of `_READINGS`, and the conditions (n, c)."""

        def read(batch: Array) -> tuple[Array, Array]:
            readings, summarised = self._read(batch)
            if not count_conditions(self.learned):
                return readings, np.empty((len(batch), 0), np.float32)
            return readings, conditions(summarised, self.learned)

        batches = [crops[span] for span in spans(len(crops), _BATCH)]
        readings, of_photos = zip(*parallel_map(read, batches), strict=True)
        return np.vstack(readings), np.vstack(of_photos)

    def _read(self, crops: Array) -> tuple[Array, dict[str, Array]]:
        """The readings, and the summaries of the conditions if the check can take them all."""
        faces = crops["pixels"]
        _, height, width = faces.shape
        middles = faces[:, height // 3 : -height // 8, width // 5 : -width // 5]
        white = (middles >= _WHITE).mean(axis=(1, 2))
        plain = crops["size"], -np.abs(crops["turn"]), -white, _sharpness(middles)
        # A reading that this check cannot take never counts against a photo.
        readings = np.full((len(crops), len(_READINGS)), np.inf)
        readings[:, :4] = np.column_stack(plain)
        images = normalize_light(faces, self.method.light)
        if "filters" not in self.learned:
            return readings, {}
        means = self.learned["means"]
        centred = block_histograms(images, _BANK, self.learned["filters"], self.method) - means
        likeness = block_likeness(centred, self.learned["likeness"])
        readings[:, 4:7] = np.column_stack(self._read_codes(centred, likeness))
        if "texture filters" not in self.learned:
            return readings, {}
        histograms = textures(images, self.learned["texture filters"], self.method)
        readings[:, 7] = -strangeness(histograms, self.learned)
        return readings, summaries(faces, histograms, likeness)

    def _read_codes(self, centred: Array, likeness: Array) -> tuple[Array, Array, Array]:
        count, means = likeness.shape[1], self.learned["means"]
        # The top third and the sides are left out, since they show hair, hats and the background.
        grid = likeness.reshape(BLOCK_ROWS, -1, count)
        columns = slice(1, None) if self.method.mirror else slice(1, -1)
        inner = np.sort(grid[BLOCK_ROWS // 3 :, columns].reshape(-1, count), axis=0)
        local_likeness = inner[: len(inner) // 4].mean(axis=0)

        # A histogram has length 1, so this is a training block's squared distance from the mean.
        usual_square = 1 - np.vecdot(means, means).mean()
        common = centred.mean(axis=0)
        return likeness.mean(axis=0), local_likeness, -np.vecdot(common, common) / usual_square


def sample_of_crops(crops: Array) -> Array:
    """Enough of a training set's crops to learn from, in their order."""
    chosen = np.random.default_rng(0).permutation(len(crops))[:_MOST_FACES]
    return np.asarray(crops[np.sort(chosen)])


def _sharpness(faces: Array) -> Array:
    """For each face, the strength of fine over coarse detail, along the blurrier direction."""
    images = faces.astype(np.float32)
    smooth = np.stack([cv2.GaussianBlur(image, (0, 0), 1) for image in images])
    ratios = []
    for axis in 1, 2:
        fine, coarse = np.diff(images, 2, axis=axis), np.diff(smooth, axis=axis)
        ratios.append(fine.std(axis=(1, 2)) / (coarse.std(axis=(1, 2)) + 1e-6))
    return np.minimum(*ratios)
