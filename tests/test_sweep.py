import numpy as np
import pytest
from synthetic import make_faces

import facespace
from facespace.errors import LimitError, RequestError
from facespace.evaluation import cells


@pytest.fixture(scope="module")
def faces():
    images, names = make_faces(20, 6)
    noise = np.random.default_rng(0).normal(0, 12, images.shape)
    images = (images + noise).clip(0, 255).astype(np.uint8)
    images[[0, 17, 40, 119]] = 0
    return facespace.Faces.from_images(images, names)


@pytest.mark.parametrize(
    ("method", "protocol", "vary"),
    [
        ("havran-ica", "lausanne", {"pca": "6,11", "keep": "all", "metric": "angle,euclidean"}),
        ("liu-ica", "random:3x2", {"pca": [9], "keep": "3:12:3", "match": "nearest,mean"}),
        ("bartlett-1", "lausanne", {"pca": 8, "seed": "0:1", "light": "none,log"}),
        ("efm-1", "lausanne", {"metric": "plda,l1", "cohort": "none,s-norm", "keep": "4,0.5"}),
    ],
)
def test_any_cell_equals_a_fresh_fit(faces, method, protocol, vary):
    found = facespace.sweep(faces, method, vary=vary, protocol=protocol)
    assert len(found.cells) >= 4
    for cell in found.cells[:: 1 + len(found.cells) // 12]:
        fresh = facespace.evaluate(faces, method, protocol=protocol, settings=cell.settings)
        claims = [scored.dev or scored.test for scored in fresh.results[0].per_split]
        assert cell.eer == pytest.approx(np.mean([c.equal_error().rate for c in claims]))
        assert cell.rank1 == pytest.approx(np.mean([c.rank1() for c in claims]))


def test_the_best_cell_is_chosen_on_validation_if_there_is_any(faces):
    vary = {"pca": "4:8", "keep": "all"}
    found = facespace.sweep(faces, "havran-ica", vary=vary, protocol="lausanne")
    assert len(found.cells) == 4 + 5 + 6 + 7 + 8 and not found.optimistic
    assert found.best.eer == min(cell.eer for cell in found.cells)
    assert found.evaluation.results[0].dev_eer == found.best.eer
    without = facespace.sweep(faces, "havran-ica", vary=vary, protocol="first:3", by="rank1")
    assert without.optimistic and "optimistic" in without.caution
    assert without.best.rank1 == max(cell.rank1 for cell in without.cells)


def test_a_range_may_descend_and_values_may_be_an_array(faces):
    found = facespace.sweep(faces, "eigenfaces", vary={"pca": "9:5:-4", "keep": np.arange(2, 4)})
    assert [tuple(cell.settings.values()) for cell in found.cells] == [
        (9, 2),
        (9, 3),
        (5, 2),
        (5, 3),
    ]


def test_an_interrupted_sweep_resumes(faces, tmp_path, monkeypatch):
    def run(**request):
        return facespace.sweep(faces, "havran-ica", vary={"pca": "3:8"}, **request).cells

    def counted(labels, role, task):
        fitted.append(task[0][0].method.pca)
        if fitted == [3, 4, 5, 6]:
            raise KeyboardInterrupt
        return measure(labels, role, task)

    expected, measure, fitted, checkpoint = run(), cells._measure, [], tmp_path / "checkpoint"
    monkeypatch.setenv("FACESPACE_WORKERS", "1")
    monkeypatch.setattr(cells, "_measure", counted)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=checkpoint)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    assert run(checkpoint=checkpoint) == expected
    assert fitted[4:] == [5, 6, 7, 8, *range(3, 9)]  # the control's cells come last
    assert run(checkpoint=checkpoint, seed=1) == run(seed=1) != expected


@pytest.mark.parametrize(
    ("vary", "error", "message"),
    [
        ({"pca": "1:1000000000000000000000"}, LimitError, "limit is 500,000"),
        ({"pca": "1:5000", "keep": "all"}, LimitError, "limit is 500,000"),
        ({"pca": "10:500"}, RequestError, "largest that works"),
        ({"pca": "9:3"}, RequestError, "no values"),
        ({"pca": "a:b"}, RequestError, "not a range"),
        ({"pca": 3, "keep": 5}, RequestError, "more than the components"),
        ({"pcb": "3"}, RequestError, "Did you mean pca"),
    ],
)
def test_impossible_sweeps_are_refused(faces, vary, error, message):
    with pytest.raises(error, match=message):
        facespace.sweep(faces, "havran-ica", vary=vary)
