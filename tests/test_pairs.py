"""Pair protocols, against an oracle that tries every threshold and scores one pair at a time."""

import csv
import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from synthetic import make_faces, write_faces

import facespace
from facespace import evaluate
from facespace.cli import cli
from facespace.datasets.pairs import read_pairs
from facespace.embedders import embedder_for
from facespace.embedders.chain import fit_chain
from facespace.embedders.grey import GreyEmbedder
from facespace.embedders.matcher import Matcher
from facespace.errors import DataError, RequestError
from facespace.images import acquire
from facespace.metrics import equal_error_rate

FOLDS, COUNT, PEOPLE, EACH = 3, 8, 18, 3
PLAIN = facespace.Method(name="plain", pca="none", metric="angle")


def draw_pairs():
    """For each fold, its pairs of (person, shot). Neighbouring folds share one person."""
    rng = np.random.default_rng(0)
    folds = []
    for fold in range(FOLDS):
        people = np.arange(6 * fold, 6 * fold + 7) % PEOPLE
        pairs = []
        for person in np.resize(people, COUNT):
            first, second = rng.choice(EACH, 2, replace=False) + 1
            pairs.append(((person, first), (person, second)))
        for _ in range(COUNT):
            two_people = rng.choice(people, 2, replace=False)
            pairs.append(tuple(zip(two_people, rng.integers(1, EACH + 1, 2), strict=True)))
        folds.append(pairs)
    return folds


PAIRS = draw_pairs()
IMAGES = sorted({image for fold in PAIRS for pair in fold for image in pair})
ROWS = np.array([[[EACH * p + shot - 1 for p, shot in pair] for pair in fold] for fold in PAIRS])
SAME = np.arange(2 * COUNT) < COUNT


def line_of(pair):
    (person, first), (other, second) = pair
    middle = "" if person == other else f"P_{other:02d}\t"
    return f"P_{person:02d}\t{first}\t{middle}{second}"


LINES = [f"{FOLDS}\t{COUNT}", *(line_of(pair) for fold in PAIRS for pair in fold)]


def write_pairs(folder, lines):
    path = folder / "pairs.txt"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    images, _ = make_faces(PEOPLE, EACH)
    for row, image in enumerate(images):
        name = f"P_{row // EACH:02d}"
        (folder / name).mkdir(exist_ok=True)
        suffix = "pgm" if row % 2 else "png"
        Image.fromarray(image).save(folder / name / f"{name}_{row % EACH + 1:04d}.{suffix}")
    return folder


@pytest.fixture(scope="module")
def pairs(folder):
    return write_pairs(folder, LINES)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    others = write_faces(tmp_path_factory.mktemp("others"), 16, 4, seed=1)
    return facespace.train(others, "eigenfaces", align="none", far=0.05)


@pytest.fixture
def described(monkeypatch):
    """The size of each batch of crops that the embedder of pixels describes."""
    sizes = []
    describe = GreyEmbedder.describe

    def counting(self, crops):
        sizes.append(len(crops))
        return describe(self, crops)

    monkeypatch.setattr(GreyEmbedder, "describe", counting)
    return sizes


def oracle_accuracy(scores, fold):
    """The accuracy of one fold of `scores` (folds, pairs), by trying every threshold."""
    others = np.delete(scores, fold, axis=0) if len(scores) > 1 else scores
    values = np.unique(others[np.isfinite(others)]).astype(float)
    candidates = [values[0], *(values[1:] + values[:-1]) / 2, values[-1] + 1e-6]
    best = max(candidates, key=lambda value: (np.sum((others >= value) == SAME), value))
    return np.mean((scores[fold] >= best) == SAME)


def oracle_scores(matcher, embeddings):
    scores = np.empty(ROWS.shape[:2])
    for place in np.ndindex(scores.shape):
        first, second = ROWS[place]
        enrolled = matcher.references(embeddings[[first]], np.array([0]))
        scores[place] = matcher.scores(embeddings[[second]], enrolled).item()
    return scores


def noisy_features(seed):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(PEOPLE, 6)).repeat(EACH, axis=0)
    return centres + rng.normal(size=centres.shape)


@pytest.mark.parametrize("seed", range(4))
def test_outside_embeddings_with_failures_equal_the_oracle(folder, pairs, seed):
    features = noisy_features(seed)
    features[[ROWS[0, 0, 0], ROWS[1, -1, 1]]] = np.nan
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    scores = np.vecdot(unit[ROWS[..., 0]], unit[ROWS[..., 1]])
    expected = [oracle_accuracy(scores, fold) for fold in range(FOLDS)]

    found = evaluate(folder, protocol=pairs, features={"mine": features}, align="none")
    result = found["mine"]
    assert result is found.results[0]
    assert result.fold_accuracies == pytest.approx(expected)
    assert result.accuracy == pytest.approx(np.mean(expected))
    assert result.standard_error == pytest.approx(np.std(expected, ddof=1) / np.sqrt(FOLDS))
    assert result.eer == equal_error_rate(genuine=scores[:, SAME], impostor=scores[:, ~SAME]).rate
    assert (result.failed, result.failed_pairs) == (2, np.isnan(scores).sum())


@pytest.mark.parametrize(
    "settings",
    [
        {"pca": 3},
        {"pca": 5, "copies": 1},
        {"pca": "none", "cohort": "s-norm"},
        {"pca": 5, "metric": "plda", "cohort": "rival"},
    ],
    ids=str,
)
def test_a_method_that_learns_equals_a_fresh_fit_without_the_folds_people(folder, pairs, settings):
    method = facespace.load_method("eigenfaces", settings)
    result = evaluate(folder, method, protocol=pairs, align="none").results[0]

    embedder = embedder_for(method)
    crops = acquire(facespace.load_faces(folder), {0: embedder}, align="none").crops[0]
    listed = np.array(list(dict.fromkeys(ROWS.ravel())))
    for fold in range(FOLDS):
        train = listed[~np.isin(listed // EACH, ROWS[fold] // EACH)]
        chain = fit_chain(embedder, crops[train], train // EACH)
        scores = oracle_scores(chain.matcher, chain.embed(crops))
        measured = np.concatenate([result.matched[fold], result.mismatched[fold]])
        assert measured == pytest.approx(scores[fold], rel=1e-3, abs=1e-3)
        assert result.fold_accuracies[fold] == pytest.approx(oracle_accuracy(scores, fold))


def test_an_embedder_that_learns_is_fitted_once_a_fold(folder, pairs, monkeypatch):
    fits = []
    monkeypatch.setattr(GreyEmbedder, "fit", lambda self, crops, people: fits.append(1) or self)
    evaluate(folder, [PLAIN, "eigenfaces"], protocol=pairs, align="none")
    assert len(fits) == FOLDS


def test_methods_with_the_same_features_describe_each_image_once(folder, pairs, described):
    methods = [PLAIN, "eigenfaces", PLAIN.variant(name="l1", metric="l1")]
    found = evaluate(folder, methods, protocol=pairs, align="none")
    assert [result.method for result in found.results] == ["plain", "eigenfaces", "l1"]
    assert sum(described) == len(IMAGES)


def test_pairs_are_scored_in_small_batches(folder, pairs, monkeypatch):
    sizes = []
    scores = Matcher.scores
    monkeypatch.setattr(Matcher, "scores", lambda *a: sizes.append(len(a[1])) or scores(*a))
    evaluate(folder, PLAIN, protocol=pairs, align="none")
    assert sum(sizes) == 2 * FOLDS * COUNT
    assert max(sizes) < len(IMAGES)


def test_a_saved_model_embeds_once_and_gives_its_own_rates(folder, pairs, model, described):
    result = evaluate(folder, protocol=pairs, model=model)["eigenfaces (saved)"]
    assert sum(described) == len(IMAGES)
    scores = oracle_scores(model.chain.matcher, model.embed(facespace.load_faces(folder)))
    expected = [oracle_accuracy(scores, fold) for fold in range(FOLDS)]
    assert result.fold_accuracies == pytest.approx(expected)
    faces = facespace.load_faces(folder)
    answers = [
        facespace.compare(faces[a].source, faces[b].source, model) for a, b in ROWS.reshape(-1, 2)
    ]
    accepted = np.array([answer.accepted for answer in answers]).reshape(scores.shape)
    assert result.far == pytest.approx(accepted[:, ~SAME].mean())
    assert result.frr == pytest.approx(1 - accepted[:, SAME].mean())


def test_a_saved_models_training_images_are_refused(folder, pairs):
    model = facespace.train(folder, "eigenfaces", align="none", far=0.05)
    with pytest.raises(DataError, match="trained this model"):
        evaluate(folder, protocol=pairs, model=model)


def test_one_fold_sets_its_own_threshold_and_says_so(folder, tmp_path):
    one = write_pairs(tmp_path, [str(COUNT), *LINES[1 : 1 + 2 * COUNT]])
    found = evaluate(folder, protocol=one, features={"mine": noisy_features(0)}, align="none")
    result = found.results[0]
    scores = np.hstack([result.matched, result.mismatched])
    assert result.accuracy == pytest.approx(oracle_accuracy(scores, 0))
    assert result.standard_error is None
    assert "chosen on the same pairs" in found.to_dict()["how_measured"]
    with pytest.raises(RequestError, match="has only one"):
        evaluate(folder, "eigenfaces", protocol=one)


def test_folds_of_the_same_people_leave_nothing_to_train_on(folder, tmp_path):
    twice = write_pairs(tmp_path, [f"2 {COUNT}", *LINES[1 : 1 + 2 * COUNT] * 2])
    with pytest.raises(DataError, match="fold 1 leaves too little to train on"):
        evaluate(folder, "eigenfaces", protocol=twice, align="none")


def test_other_spellings_of_the_file_read_the_same(folder, pairs, tmp_path):
    text = "\ufeff\r\n" + " \r\n\r\n".join(LINES).replace("\t", "  ")
    other = tmp_path / "other.csv"
    other.write_bytes(text.encode())
    first, second = (evaluate(folder, PLAIN, protocol=str(p), align="none") for p in (pairs, other))
    assert first.results[0].to_dict() == second.results[0].to_dict()


@pytest.mark.parametrize(
    ("number", "line", "cause"),
    [
        (1, "3 9", "takes 54 lines of pairs, but the file has 48"),
        (1, "0 8", "cannot be 0"),
        (2, "P_00 1 9", "no image P_00/P_00_0009.jpg"),
        (3, "P_00 one 2", "expected a matched pair"),
        (3, "P_00 1 P_01 2", "expected a matched pair"),
        (3, "P_00 2 2", "with itself"),
        (10, "P_00 1 2", "expected a mismatched pair"),
        (10, "P_00 1 P_00 2", "needs two people"),
    ],
)
def test_a_fault_is_named_with_its_line(folder, tmp_path, number, line, cause):
    lines = LINES.copy()
    lines[number - 1] = line
    with pytest.raises(DataError, match=f"pairs.txt, line {number}: .*{cause}"):
        evaluate(folder, PLAIN, protocol=write_pairs(tmp_path, lines))


def test_copies_are_noted_and_two_files_of_one_name_refused(folder, pairs, tmp_path):
    data = shutil.copytree(folder, tmp_path / "data")
    faces = read_pairs(data, pairs).faces
    Image.open(faces[0].source).save(faces[-1].source)
    found = evaluate(data, "eigenfaces", protocol=pairs, align="none")
    assert any("under several names" in note for note in found.experiment.notes)
    Image.open(faces[0].source).save(faces[0].source.with_suffix(".bmp"))
    with pytest.raises(DataError, match="line 2: several images could be meant"):
        read_pairs(data, pairs)


def test_what_pairs_cannot_measure_is_refused(folder, pairs):
    with pytest.raises(RequestError, match="only evaluate"):
        facespace.sweep(folder, "eigenfaces", vary={"pca": "2,3"}, protocol=pairs)
    for paper in "havran", "liu-wechsler":
        with pytest.raises(RequestError, match="only evaluate"):
            facespace.reproduce(paper, folder, protocol=pairs)
    with pytest.raises(RequestError, match="threshold=global"):
        evaluate(folder, "eigenfaces", protocol=pairs, settings={"threshold": "client"})


def test_the_command_prints_and_writes_a_report(folder, pairs, model, tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    model.save(tmp_path / "a.model")
    out = tmp_path / "out"
    command = ["evaluate", folder, "--protocol", pairs, "--method", "eigenfaces"]
    command += ["--model", tmp_path / "a.model"]
    table = run(*command, "--out", out)
    results = json.loads(run(*command, "--json"))["results"]
    assert [result["method"] for result in results] == ["eigenfaces (saved)", "eigenfaces"]
    assert f"The median threshold is {results[0]['threshold']:.4g}." in table
    assert f"{100 * results[1]['accuracy']:.2f}" in (out / "results.tex").read_text()
    assert json.loads((out / "results.json").read_text())["results"] == results

    page = (out / "report.html").read_text("utf-8")
    rows = csv.DictReader((out / "results.csv").read_text().splitlines())
    score_files = sorted((out / "scores").iterdir())
    for result, row, score_file in zip(results, rows, score_files, strict=True):
        assert f"{100 * result['accuracy']:.2f}" in table
        assert f"{100 * result['accuracy']:.2f}" in page
        assert float(row["accuracy"]) == result["accuracy"]
        assert f"EER {100 * result['eer']:.2f}%" in run("metrics", score_file)
