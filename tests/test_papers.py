import csv
import json
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from synthetic import make_faces, write_faces

import facespace
from facespace.arrays import unit_rows
from facespace.cli import cli
from facespace.datasets import load_protocol
from facespace.errors import RequestError
from facespace.metrics import Claims, Difference
from facespace.papers.findings import judge, lower_across
from facespace.papers.havran import _claims
from facespace.papers.pair_network import PairNetwork, fit_pair_network


def hard_faces(people, each):
    images, subjects = make_faces(people, each)
    others = make_faces(len(images), 1, seed=1)[0]  # mixed in, so that there are errors
    return facespace.Faces.from_images(images // 2 + others // 2, subjects)


@pytest.fixture(scope="module")
def liu_faces():
    return hard_faces(30, 4)


@pytest.fixture(scope="module")
def liu(liu_faces):
    return facespace.reproduce("liu-wechsler", liu_faces)


@pytest.fixture(scope="module")
def havran():
    return facespace.reproduce("havran", hard_faces(14, 6))


@pytest.mark.parametrize(
    ("low", "high", "expected", "verdict"),
    [
        (0.01, 0.05, "higher", "holds"),
        (0.01, 0.05, "lower", "does not hold"),
        (-0.01, 0.05, "higher", "too close to call"),
        (-0.02, 0.02, "similar", "holds"),
        (-0.2, 0.2, "similar", "too close to call"),
        (-0.2, -0.04, "similar", "does not hold"),
        (-0.2, 0.02, "no higher", "holds"),
        (-0.2, 0.2, "no higher", "too close to call"),
        (0.01, 0.02, "no higher", "does not hold"),
    ],
)
def test_verdicts(low, high, expected, verdict):
    assert judge(Difference((low + high) / 2, low, high, p=0.5), expected, 0.03) == verdict


def test_sizes_that_the_data_cannot_bear_are_left_out(liu):
    assert [figure.name[-1] for figure in liu.figures] == list("235678")
    assert "m = 70, 100, 200, 369" in liu.reading and "59 directions" in liu.reading
    assert "no figure 4" in liu.figures[1].caption and "m = 70" in liu.tables()["claims"].caption
    sizes = [found.claim.split()[-1] for found in liu.claims if found.source == "Figure 3"]
    assert sizes == ["30", "50"]


def test_claims_and_curves_equal_fresh_evaluations(liu, liu_faces):
    def fresh(method, **settings):
        return facespace.evaluate(liu_faces, method, protocol="first:2", settings=settings)[method]

    gap = fresh("liu-ica", pca=40).minus(fresh("eigenfaces", pca=40), "rank1")
    assert next(c for c in liu.claims if c.claim == "ICA beats Eigenfaces").difference == gap
    curves = {curve.label: curve for curve in liu.figures[1].curves}
    assert curves["ICA, m = 50"].y[11] == fresh("liu-ica", pca=50, keep=12).rank1
    assert curves["Whitened PCA"].y[11] == fresh("whitened-pca", pca=12).rank1


def test_each_interval_sits_on_its_curve(liu):
    for figure in liu.figures[1:]:
        assert figure.curves[-1].label == "Whitened PCA"
        for curve in figure.curves:
            (bar,) = curve.bars
            assert curve.y[curve.x.index(bar.x)] == pytest.approx(bar.y)


def test_havran_chooses_as_a_sweep_does(havran):
    protocol = havran.evaluation.experiment.protocol
    vary = {"pca": range(10, len(protocol.splits[0].train)), "keep": "all"}
    sweep = facespace.sweep(protocol.faces, "havran-ica", vary=vary, protocol=protocol)
    row = next(row for row in havran.table.records if row["method"] == "ICA, angle")
    assert {"pca": row["pca"], "keep": row["keep"]} == sweep.best.settings
    assert (row["chosen_eer"], row["hter"]) == (sweep.best.eer, sweep.evaluation.results[0].hter)
    assert (row["paper_pca"], row["paper_keep"], row["paper_hter"]) == (81, 71, 0.0521)
    assert not havran.optimistic


def test_the_test_set_has_no_say_in_havrans_choices(havran):
    protocol = havran.evaluation.experiment.protocol
    items, strangers = list(protocol.faces), make_faces(len(protocol.faces), 1, seed=2)[0]
    for index in protocol.splits[0].test:
        items[index] = replace(items[index], source=strangers[index])
    faces = replace(protocol.faces, items=items)
    other = facespace.reproduce("havran", faces, protocol=replace(protocol, faces=faces))
    assert other.figures == havran.figures
    for ours, theirs in zip(havran.table.records, other.table.records, strict=True):
        assert ours | {"hter": 0} == theirs | {"hter": 0}
    assert [row["hter"] for row in havran.table.records] != [
        row["hter"] for row in other.table.records
    ]


def test_selection_can_only_help_on_the_set_that_selects(havran):
    curves = {curve.label: np.array(curve.y) for curve in havran.figures[0].curves}
    for name in ("ICA", "Whitened PCA + selection"):  # at Q = P, both are whitened PCA
        assert (curves[name] <= curves["Whitened PCA"] + 1e-9).all()
    assert max(havran.figures[1].curves[0].spread) > 0


def test_ica_with_every_component_does_not_beat_whitened_pca(havran):
    results = {r.method: r for r in havran.evaluation.results + havran.evaluation.controls}
    results["ICA, angle"] = results["Whitened PCA, angle"]
    alike = defaultdict(lambda: list(results.values()))
    verdicts = {found.claim: found.verdict for found in _claims(results, alike, "hter")}
    assert verdicts["ICA beats whitened PCA (angle)"] == "does not hold"
    assert verdicts["ICA beats PCA over a wide range of P"] == "too close to call"


def test_figure_twos_claim_is_of_the_mean_plus_one_deviation(havran):
    result = havran.evaluation.results[0]

    def at(rate):
        return [replace(result, hter=rate, draws={"hter": np.full(10, rate)})] * 2

    starts = [at(0.1), at(0.2), at(0.3)]
    found = lower_across("", "", starts, [at(0.25)], measure="hter", statistic="mean")
    assert found.difference.mean == pytest.approx(0.05) and found.verdict == "does not hold"


def test_the_networks_gradients_equal_finite_differences():
    random = np.random.default_rng(0)
    network = PairNetwork(random.normal(size=(3, 2)), random.normal(size=3))
    inputs, is_same = random.normal(size=(9, 3)), random.random(9) < 0.5

    def loss():
        return np.logaddexp(0, np.where(is_same, -1, 1) * network.log_odds(inputs)).mean()

    for weights, slopes in zip(
        vars(network).values(), network.gradients(inputs, is_same), strict=True
    ):
        for place in np.ndindex(weights.shape):
            before = loss()
            weights[place] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(slopes[place], abs=1e-5)


def test_the_network_learns_which_components_tell_people_apart(havran):
    random = np.random.default_rng(0)
    people = np.arange(200).repeat(2)
    rows = np.hstack([random.normal(size=(200, 8))[people], random.normal(size=(400, 24))])
    network = fit_pair_network(rows[:300], people[:300], np.arange(300), seed=0)
    enrolled, probes = unit_rows(rows[300::2]), unit_rows(rows[301::2])
    learned = network.scores(probes, network.references(enrolled, np.arange(50)))
    errors = [Claims(s, np.arange(50)).equal_error().rate for s in (learned, probes @ enrolled.T)]
    assert errors[0] < errors[1] / 2
    assert havran.table.records[-1]["method"] == "ICA, neural network"


def test_without_a_validation_set_havran_is_called_optimistic(tmp_path):
    faces = hard_faces(6, 4)
    found = facespace.reproduce("havran", faces, protocol=load_protocol(faces, "first:2"))
    assert found.to_dict()["optimistic"] and found.table.records[0]["hter"] is None
    assert "optimistic" in found.write(tmp_path).read_text(encoding="utf-8")
    with (tmp_path / "claims.csv").open(newline="") as file:
        assert [row["verdict"] for row in csv.DictReader(file)] == [c.verdict for c in found.claims]


def test_the_command_prints_json_and_writes_its_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_faces("faces", 8, 3)
    run = CliRunner().invoke(cli, ["reproduce", "liu-wechsler", "faces", "--json"])
    assert run.exit_code == 0, run.output
    document = json.loads(run.stdout)
    assert document["protocol"]["name"] == "first:2" and "stands in" in document["notes"][0]
    page = (tmp_path / "facespace-liu-wechsler" / "report.html").read_text("utf-8")
    assert run.stdout.count("Left out, with") == page.count("Left out, with") == 1
    assert (tmp_path / "facespace-liu-wechsler" / "figures" / "figure-8.pdf").is_file()


def test_the_command_prints_havrans_table_for_very_few_people(tmp_path):
    faces = write_faces(tmp_path / "faces", 4, 4)
    run = CliRunner().invoke(cli, ["reproduce", "havran", str(faces), "--out", str(tmp_path / "o")])
    assert run.exit_code == 0, run.output
    assert "Protocol holdout" in run.stdout and "7.34" in run.stdout


def test_an_unknown_paper_gets_a_suggestion():
    with pytest.raises(RequestError, match="havran"):
        facespace.reproduce("havren", "nowhere")
