"""Rates by group, within a group, and among strangers, each against counting by hand."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from serving import quick_model
from synthetic import make_faces

import facespace
from facespace.errors import RequestError
from facespace.report import write_report


def labelled(people, each, mixed=False):
    images, names = make_faces(people, each, seed=5)
    if mixed:  # with other faces, so that there are errors
        images = images // 2 + make_faces(len(images), 1, seed=6)[0] // 2
    faces = facespace.Faces.from_images(images, names)
    columns = [{"team": f"t{int(n[1:]) % 3}", "half": f"h{int(n[1:]) % 2}"} for n in names]
    return facespace.Faces([replace(f, columns=c) for f, c in zip(faces, columns, strict=True)])


@pytest.mark.parametrize("protocol", ["lausanne", "folds:2"])
def test_each_rate_has_its_own_counts_and_interval(protocol):
    faces, small = labelled(24, 4, mixed=True), {"pca": 5}
    by = ["team", "team+half", "person"]
    found = facespace.evaluate(faces, "eigenfaces", protocol=protocol, settings=small, by=by)
    result = found.results[0]
    claims = pd.DataFrame(result.scores()).query("role == 'test'")
    thresholds = np.array([scored.threshold for scored in result.per_split])
    claims["wrong"] = (claims.score >= thresholds[claims.split - 1]) != claims.genuine
    team_of = {face.subject: face.columns["team"] for face in faces}

    for group in result.by("team"):
        own = claims[claims.team == group.group]
        within = own[~own.genuine & (own.claimed.map(team_of) == group.group)]
        for measure, rows in (
            ("frr", own[own.genuine]),
            ("far", own[~own.genuine]),
            ("far_within", within),
        ):
            if rows.empty:
                assert getattr(group, measure) is None
                continue
            people = set(rows.person) | (set(rows.claimed) if measure == "far_within" else set())
            counts = group.counts[measure]
            assert (counts.errors, counts.claims) == (rows.wrong.sum(), len(rows))
            assert counts.people == len(people)
            assert getattr(group, measure) == pytest.approx(rows.wrong.mean())
            assert group.intervals[measure].low < group.intervals[measure].high
    assert len(result.by("team+half")) == 6
    assert all(
        group.intervals.keys() == group.counts.keys() != set() for group in result.by("person")
    )
    assert {"by-team", "by-team-half", "by-person"} < found.tables().keys()


def test_a_saved_models_groups_have_the_answers_of_verify():
    found = facespace.evaluate(
        labelled(9, 4, mixed=True), model=quick_model(), protocol="first:2", by="team"
    )
    (groups,) = found.groups.values()
    for measure in "far", "frr":
        errors, claims = np.sum(
            [[g.counts[measure].errors, g.counts[measure].claims] for g in groups], axis=0
        )
        assert errors / claims == getattr(found.results[0].promised.in_gallery, measure)
    assert "verify's own thresholds" in found.tables()["by-team"].caption


def test_with_one_photo_a_person_a_saved_model_gives_the_answers_of_compare(tmp_path):
    faces, model = labelled(12, 1), quick_model()
    # Each of the first people gets a look-alike, so that there are false accepts.
    twins = make_faces(4, 2, seed=5)[0][1::2]
    sources = [face.source for face in faces[:8]] + list(twins[[2, 0, 1, 3]])
    faces = facespace.Faces([replace(f, source=s) for f, s in zip(faces, sources, strict=True)])
    found = facespace.evaluate(faces, model=model, by="team")
    answers = {
        (a.columns["team"], b.columns["team"], a.subject, b.subject): facespace.compare(
            a.source, b.source, model
        ).accepted
        for a, b in combinations(faces, 2)
    }
    result = found.results[0]
    assert (result.false_accepts, result.pairs) == (sum(answers.values()), 66)
    assert result.false_accepts > 0
    for group in result.by("team"):
        within = [yes for pair, yes in answers.items() if pair[0] == pair[1] == group.group]
        touching = [yes for pair, yes in answers.items() if group.group in pair[:2]]
        assert (group.far_within, group.far) == (np.mean(within), np.mean(touching))
        assert group.counts["far_within"].claims == 6 and group.frr is None
    assert "there is no FRR" in write_report(found, tmp_path).read_text("utf-8")
    assert (tmp_path / "figures/by-team.pdf").exists() and (tmp_path / "by-team.tex").exists()


def test_among_strangers_a_method_has_one_threshold_and_trains_on_other_people():
    faces = labelled(120, 1)
    rows = np.random.default_rng(0).normal(size=(120, 8))
    rows[::3] += 3  # the first team's people are alike
    found = facespace.evaluate(faces, features={"net": rows}, by="team")
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    cosines = np.sort((unit @ unit.T)[np.triu_indices(120, 1)])
    assert found["net"].threshold == pytest.approx(cosines[-7]) and found["net"].false_accepts == 7
    assert [group.far_within for group in found.groups["net"]] == [7 / 780, 0, 0]

    protocol = facespace.evaluate(faces, "eigenfaces", protocol="strangers").experiment.protocol
    assert len(protocol.train) == 60 and set(protocol.train).isdisjoint(protocol.compared)
    with pytest.raises(RequestError, match='protocol="strangers"'):
        facespace.evaluate(faces, "eigenfaces")
