"""facespace beside its fastest peers, in one run.

FACESPACE_DATA=... python benchmarks/speed.py [pca|training|ica|eer|sweep|identify|ready]...
"""

import statistics
import sys
import tempfile
import time
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import opencv_recipe
import picard
import scipy.linalg
import sklearn.decomposition as peer
from common import (
    Timing,
    aligned,
    data,
    duration,
    header,
    network,
    one_core,
    protocol_file,
    row,
    timed,
    yunet,
)
from PIL import Image
from sklearn.metrics import pairwise_distances, roc_curve
from threadpoolctl import threadpool_info, threadpool_limits

import facespace
from facespace import inference
from facespace.embedders import embedder_for
from facespace.embedders.chain import fit_chain
from facespace.estimators import ICA, PCA
from facespace.evaluation.experiment import prepare_experiment
from facespace.evaluation.sweep import sweep_together
from facespace.metrics import equal_error_rate
from facespace.parallel import parallel_map, worker_count
from facespace.subspace import ica, pca

SIZES = {"0.3": 640, "2": 1632, "12": 4000}  # megapixels, and the longer side
# Each race of the ready model: whether both sides have one core, and whether ours uses OpenVINO.
READY_RACES = {
    "The ready model; OpenCV's recipe": (True, False),
    "The same with `openvino`": (True, True),
    "The same on all cores": (False, False),
}


@dataclass(frozen=True)
class Race:
    """`flops` or `bytes` is the work that facespace did, for its share of the machine's peak."""

    job: str
    size: str
    ours: Timing
    theirs: Timing
    quality: str = ""
    flops: float = 0
    bytes: float = 0


@cache
def peaks():
    """Float32 operations a second in a large product, and bytes a second read from memory."""
    square, long = np.ones((3000, 3000), np.float32), np.ones((worker_count(), 2**26), np.float32)
    return (
        2 * 3000**3 / timed(lambda: square @ square.copy()).seconds,
        long.nbytes / timed(lambda: list(parallel_map(np.max, long))).seconds,
    )


def on_one_thread(job):
    with threadpool_limits(1):
        return job()


def at_its_best(job, **limits):
    """On small matrices a peer often runs faster on one BLAS thread, so it gets the better time."""
    both = timed(job, **limits), on_one_thread(lambda: timed(job, **limits))
    return min(both, key=lambda timing: timing.seconds)


def each(count, *timings):
    """The timings of one item, from those of `count` items."""
    return [Timing(timing.seconds / count, timing.megabytes, None) for timing in timings]


def pixels(name, count, width, height):
    return aligned(name, count, width, height)[0].reshape(count, -1) / 255.0


def pca_flops(X, count):
    """Counts the products that the solver really takes."""
    (side, length), flops, solve = sorted(X.shape), [], pca.krylov_eigenpairs

    def counting(times, *arguments):
        implicit = times.__name__ != "<lambda>"
        flops.append(0 if implicit else length * side**2)

        def counted(block):
            flops.append(block.size * (4 * length if implicit else 2 * side))
            return times(block)

        return solve(counted, *arguments)

    with mock.patch.object(pca, "krylov_eigenpairs", counting):
        PCA(count).fit(X)
    return (sum(flops) or length * side**2) + 2 * X.size * count


def race_pca():
    for name, n, width, height in (
        ("muct", 738, 64, 96),
        ("yaleb", 2414, 168, 192),
        ("muct", 20000, 64, 96),
    ):
        X = pixels(name, n, width, height)
        single, centred = X.astype(np.float32), X - X.mean(axis=0)
        gram = centred.T @ centred if n > X.shape[1] else centred @ centred.T
        exact = scipy.linalg.eigvalsh(gram, subset_by_index=(len(gram) - 200, len(gram) - 1))[::-1]
        del centred, gram
        for m in 40, 200:

            def error(timing, m=m, n=n, exact=exact):
                return np.abs(timing.result.explained_variance_ * (n - 1) / exact[:m] - 1).max()

            size, flops = f"{n:,} x {X.shape[1]:,}, m {m}", pca_flops(single, m)
            solvers = ["randomized"] + ["arpack"] * (m == 40) + ["full"] * (n < 1000)
            for job, matrix, among in (
                ("PCA; scikit-learn's default", X, ["auto"]),
                ("PCA; its best float32 solver", single, solvers),
            ):
                ours = timed(lambda m=m, matrix=matrix: PCA(m).fit(matrix))
                fits = [
                    timed(lambda s=s, m=m, x=matrix: peer.PCA(m, svd_solver=s).fit(x))
                    for s in among
                ]
                theirs = min(fits, key=lambda timing: timing.seconds)
                quality = f"eigenvalues off by {error(ours):.0e} / {error(theirs):.0e}"
                yield Race(job, size, ours, theirs, quality, flops)


def race_training():
    for name, n in ("orl", 400), ("muct", 1100):
        width, height = (92, 112) if name == "orl" else (64, 96)
        crops, people = aligned(name, n, width, height)
        fit, test = np.arange(n) % 3 > 0, np.arange(n) % 3 == 0
        fit_people = np.unique(people[fit], return_inverse=True)[1]
        for preset, make in (
            ("eigenfaces", lambda: cv2.face.EigenFaceRecognizer_create(100)),
            ("fisherfaces", cv2.face.FisherFaceRecognizer_create),
        ):
            method = facespace.load_method(preset, {"width": width, "height": height})
            recogniser, images, labels = make(), list(crops[fit]), people[fit].astype(np.int32)
            ours = timed(
                lambda m=method, c=crops[fit], p=fit_people: fit_chain(embedder_for(m), c, p)
            )
            theirs = timed(lambda r=recogniser, i=images, p=labels: r.train(i, p))
            chain = ours.result
            enrolled = chain.matcher.references(chain.embed(crops[fit]), fit_people)
            named = chain.matcher.scores(chain.embed(crops[test]), enrolled).argmax(axis=1)
            guesses = np.unique(labels)[named], [recogniser.predict(c)[0] for c in crops[test]]
            quality = "rank-1 " + " / ".join(f"{np.mean(g == people[test]):.0%}" for g in guesses)
            size = f"{preset}, {fit.sum()} x {width * height:,}"
            flops = fit.sum() * width * height * (fit.sum() + 2 * chain.method.pca)
            yield Race("Training; cv2.face", size, ours, theirs, quality, flops)


def stationarity(sources):
    """The largest entry of the gradient on the rotation group, and the log cosh contrast."""
    y = (sources - sources.mean(axis=0)) / sources.std(axis=0)
    g = np.tanh(y)
    moment = g.T @ y / len(y)
    signed = np.sign((1 - g**2).mean(axis=0) - moment.diagonal())[:, None] * moment
    gaussian = 0.3745672
    contrast = ((np.logaddexp(y, -y).mean(axis=0) - np.log(2) - gaussian) ** 2).sum()
    return np.abs(signed - signed.T).max() / 2, contrast


def race_ica():
    """Every solver gets the same whitened samples, so that PCA's lead is not counted again."""
    principal = pca.principal_axes(pixels("muct", 738, 64, 96), 200)
    for architecture, m in (2, 40), (2, 100), (2, 200), (1, 40), (1, 100), (1, 200):
        samples = principal.coordinates[:, :m] if architecture == 2 else principal.axes[:m].T
        X = np.linalg.qr(samples.astype(float) - samples.mean(axis=0))[0] * np.sqrt(len(samples))

        def by_picard(seed, X=X):
            options = {"whiten": False, "tol": 1e-5, "max_iter": 5000, "random_state": seed}
            return picard.picard(X.T, **options)[2].T

        for job, tol, other in (
            (
                "ICA; FastICA's default",
                ica.TOL,
                lambda s, X=X: peer.FastICA(random_state=s).fit_transform(X),
            ),
            ("ICA to 1e-5; Picard", 1e-5, by_picard),
        ):

            def own(seed, X=X, tol=tol):
                return ICA(tol=tol, random_state=seed).fit_transform(X)

            seeds = range(5 if m * len(X) < 3e5 else 2)
            ours, theirs = (
                at_its_best(lambda f=f, n=seeds: [f(s) for s in n], most=2) for f in (own, other)
            )
            with mock.patch.object(ica, "_moments", wraps=ica._moments) as passes:
                own(0)
            (g1, c1), (g2, c2) = (
                np.mean([stationarity(y) for y in t.result], axis=0) for t in (ours, theirs)
            )
            ours, theirs = each(len(seeds), ours, theirs)
            quality = f"gradient {g1:.0e} / {g2:.0e}, contrast {c1:.4f} / {c2:.4f}"
            size = f"architecture {architecture}, m {m}"
            yield Race(job, size, ours, theirs, quality, passes.call_count * 4 * X.size * m)


def eer_by_roc(labels, scores):
    far, accepted, _ = roc_curve(labels, scores, drop_intermediate=False)
    place = np.abs(far + accepted - 1).argmin()
    return (far[place] + 1 - accepted[place]) / 2


def race_eer():
    rng = np.random.default_rng(0)
    for genuine in 100_000, 5_000_000:
        labels = np.arange(10**7) < genuine
        scores = rng.standard_normal(10**7) + 3.5 * labels
        parts = {"genuine": scores[:genuine], "impostor": scores[genuine:]}
        ours = timed(lambda parts=parts: equal_error_rate(**parts).rate)
        theirs = timed(lambda labels=labels, scores=scores: eer_by_roc(labels, scores))
        quality = f"EER {ours.result:.8f} / {theirs.result:.8f}"
        size = f"10 million, {genuine / 10**7:.0%} genuine"
        yield Race("EER; roc_curve", size, ours, theirs, quality, bytes=scores.nbytes)


def race_sweep():
    """Both start from the aligned faces."""
    method = facespace.load_method("havran-ica")
    experiment = prepare_experiment(
        data() / "muct", [method], protocol=protocol_file("muct-lausanne")
    )
    labels, vary = (
        experiment.split_labels(method)[0],
        {"pca": "10:100", "keep": "all", "metric": "euclidean,angle"},
    )

    def refitting(sizes=range(10, 101)):
        X, best = embedder_for(method).describe(experiment.crops(method)), 1.0
        split, people = labels.split, labels.people
        owner = labels.owner[split.enroll]
        genuine = (labels.owner[split.dev, None] == np.arange(people)).ravel()
        for p in sizes:
            reduce = peer.PCA(p, random_state=0).fit(X[split.train])
            enrolled, probes = (reduce.transform(X[i]) for i in (split.enroll, split.dev))
            unmix = peer.FastICA(random_state=0).fit(enrolled)
            enrolled, probes = unmix.transform(enrolled), unmix.transform(probes)
            means = enrolled.reshape(people, -1, p).mean(axis=1)
            order = np.argsort(-means.var(axis=0) / (enrolled - means[owner]).var(axis=0))
            for q, metric in ((q, m) for q in range(1, p + 1) for m in ("euclidean", "cosine")):
                apart = pairwise_distances(
                    probes[:, order[:q]], enrolled[:, order[:q]], metric=metric
                )
                nearest = apart.reshape(len(probes), people, -1).min(axis=2)
                best = min(best, eer_by_roc(genuine, -nearest.ravel()))
        return best

    probes = timed(lambda: refitting([55])), on_one_thread(lambda: timed(lambda: refitting([55])))
    alone = probes[1].seconds < probes[0].seconds

    def sweeping():
        cells = sweep_together(experiment, [(method, vary)], "dev")[method.name]
        return min(cell.eer for cell in cells)

    ours = timed(sweeping, budget=8)
    theirs = on_one_thread(lambda: timed(refitting)) if alone else timed(refitting)
    quality = f"best validation EER {ours.result:.2%} / {theirs.result:.2%}"
    yield Race("Havran's grid; a refit for each P", "10,010 cells", ours, theirs, quality)


def race_identify():
    crops, people = aligned("muct", 1100, 92, 112)
    enrolled = np.arange(1100) % 11 > 0
    faces = facespace.Faces.from_images(crops[enrolled], people[enrolled])
    lbph = cv2.face.LBPHFaceRecognizer_create()
    lbph.train(list(crops[enrolled]), people[enrolled].astype(np.int32))
    model, probes = facespace.train(faces, align="none"), crops[~enrolled]
    with (
        tempfile.TemporaryDirectory() as folder,
        facespace.Gallery.create(f"{folder}/g", model) as gallery,
    ):
        gallery.enroll_all(faces, force=True)
        ours = timed(lambda: [int(gallery.identify(p)[0].candidates[0].name) for p in probes])
    theirs = timed(lambda: [lbph.predict(p)[0] for p in probes])
    quality = "rank-1 " + " / ".join(
        f"{np.mean(t.result == people[~enrolled]):.0%}" for t in (ours, theirs)
    )
    ours, theirs = each(len(probes), ours, theirs)
    yield Race("Identify a face; LBPH", "1,000 images", ours, theirs, quality)


def recipe_verifier(enrolled):
    """A function that says whether OpenCV's recipe takes a file for the enrolled one's person."""
    recipe = opencv_recipe.Recipe()
    template = recipe.embed(cv2.imread(str(enrolled)))
    return lambda path: recipe.embed(cv2.imread(str(path))) @ template >= opencv_recipe.THRESHOLD


def scenes():
    """For each kind of photo, one to enroll and some probes of the same person."""
    portraits = sorted((data() / "muct-photos").glob("i000*.jpg"))
    in_a_room = sorted((data() / "nuaa/live/0001").rglob("*.jpg"))
    for title, photos in ("Portrait", portraits), ("In a room", in_a_room):
        yield title, photos[0], [Image.open(photo) for photo in photos[1:4] or photos]
    # A face of about 65 pixels at 0.3 megapixels: the room's photo, halved, and its walls extended.
    far = [np.pad(Image.open(p), ((180, 180), (240, 240), (0, 0)), "edge") for p in in_a_room[1:4]]
    yield "Far off in a room", in_a_room[0], [Image.fromarray(pixels) for pixels in far]


def race_ready():
    """One `verify`, from file to decision."""
    model = facespace.load_model("ready", detector=yunet(), network=network())
    for title, enrolled, probes in scenes():
        recipe = recipe_verifier(enrolled)
        with (
            tempfile.TemporaryDirectory() as folder,
            facespace.Gallery.create(f"{folder}/g", model) as gallery,
        ):
            gallery.enroll("one", enrolled)
            paths = [Path(folder, f"{number}.jpg") for number in range(len(probes))]
            for megapixels, side in SIZES.items():
                for path, probe in zip(paths, probes, strict=True):
                    size = [round(length * side / max(probe.size)) for length in probe.size]
                    probe.resize(size, Image.Resampling.BICUBIC).save(path, quality=90)
                for job, settings in READY_RACES.items():
                    ours, theirs = verify_beside(recipe, gallery, paths, *settings)
                    quality = f"accepted {sum(ours.result)} / {sum(theirs.result)} of {len(paths)}"
                    size = f"{title}, {megapixels} megapixels"
                    yield Race(job, size, *each(len(paths), ours, theirs), quality)


def verify_beside(recipe, gallery, paths, on_one_core, by_openvino):
    """Our timing and the recipe's."""
    # The runtime is held, since it would otherwise change in the middle of the race.
    held = {"_uses_openvino": by_openvino, "expect_long_work": lambda: None}
    with one_core() if on_one_core else nullcontext(), mock.patch.multiple(inference, **held):
        cv2.setNumThreads(worker_count())
        theirs = timed(lambda: [recipe(path) for path in paths], budget=1)
        cv2.setNumThreads(1)
        ours = timed(lambda: [gallery.verify("one", path).accepted for path in paths], budget=1)
    return ours, theirs


JOBS = {
    name.removeprefix("race_"): job for name, job in globals().items() if name.startswith("race_")
}


def main(names):
    warnings.simplefilter("ignore")  # the peers' FastICA often stops short of convergence
    flops, bandwidth = peaks()
    kernel = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    print(f"{worker_count()} cores, BLAS kernels {kernel}, {time.strftime('%Y-%m-%d')}.")
    print(f"Peaks: {flops / 1e9:.0f} GFLOP/s in float32, {bandwidth / 1e9:.0f} GB/s from memory.")
    header("Job; peer", "Size", "Ours", "Peer", "Ratio", "Extra MB", "Quality", "Of peak")
    ratios = {}
    for race in (race for name in names or JOBS for race in JOBS[name]()):
        ours, theirs = race.ours, race.theirs
        ratios.setdefault(race.job, []).append(theirs.seconds / ours.seconds)
        share = (race.flops / flops + race.bytes / bandwidth) / ours.seconds
        row(
            *(race.job, race.size, duration(ours.seconds), duration(theirs.seconds)),
            f"{ratios[race.job][-1]:.1f}",
            f"{ours.megabytes:.0f} / {theirs.megabytes:.0f}",
            race.quality,
            f"{share:.0%} {'matrix' if race.flops else 'memory'}" if share else "",
        )
    header("Job; peer", "Geometric mean of the ratios")
    for job, found in ratios.items():
        row(job, f"{statistics.geometric_mean(found):.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
