import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facespace.datasets import score_files as module
from facespace.datasets.score_files import read_scores, write_scores
from facespace.errors import DataError, FacespaceError, LimitError, RequestError
from facespace.evaluation.score_summary import measure_scores

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")

    def save(text, name="scores.txt"):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder / name

    return save


def test_measures_are_those_of_bob_measure(data):
    for name, expected in json.loads((data / "scores/expected.json").read_text()).items():
        found = measure_scores(data / "scores" / name, far=[0.01])
        points = {"eer": found, "min_hter": found["min_hter"], "far_0.01": found["at_far"][0]}
        for key, point in points.items():
            rates = {rate: point[rate] for rate in expected[key]}
            assert rates == pytest.approx(expected[key], rel=1e-9), (name, key)
        for kind in ("genuine", "impostor"):
            assert found[f"failed_{kind}"] == expected[f"nan_{kind}"]
            assert found[kind] + found[f"failed_{kind}"] == expected[f"n_{kind}"]
        # bob.measure integrates a curve of 2,000 thresholds; ours counts every pair.
        assert found["auc"] == pytest.approx(expected["auc"], abs=1e-4)
        assert found["cmc"] == expected.get("cmc")
        json.dumps(found, allow_nan=False)


def test_presentation_attacks_are_no_impostors(data):
    found = measure_scores(data / "scores/bob.bio.base/scores.csv")
    assert (found["genuine"], found["impostor"]) == (5000, 5000)
    assert [point["asked"] for point in found["at_far"]] == [0.01, 0.001]
    assert "5,000 presentation attacks" in found["notes"][0]


@pytest.mark.parametrize(
    "text",
    [
        "1 2.5\n-1 -0.5\n-1 nan\n",
        "\ufeff# my run\r\n\r\n  1   2.5 \r\n0 -5e-1\r\n0 NaN",
        "Run 3\nlabel score\n1 2.5\n-1 -0.5\n-1 nan\n",
        "1.000000000000000000e+00 2.5\n-1.000000000000000000e+00 -0.5\n-1.0 nan\n",
        "1 2,5\n-1 -0,5\n-1 nan\n",
        "1,2.5\n0,-0.5\n0,\n",
        "Lee, A\tLee, A\tx, 1\t2,5\nLee, A\tRay, B\tx, 2\t-0,5\nRay, B\tLee, A\tx, 3\tnan\n",
        "a a x,1 2.5\na b y -0,5\nb a z nan\n",
        "1;2,5\n0;-0,5\n0;nan\n",
        "# label score\n1 2.5\n-1 -0.5\n-1 nan\n",
        "claimed;real;score\nLee, A;Lee, A;2,5\nLee, A;Ray, B;-0,5\nRay, B;Lee, A;\n",
        "a a x 2.5\na b y -0.5\nb a z nan\n",
        "Ann Lee\tAnn Lee\tx\t2.5\n007\t7\ty\t-0.5\nNA\tb\tz\tnan\n",
        "a\xa0b,a b,x,2.5\na,b,y,-0.5\nb,a,z,nan\n",
        '"a b" "a b" x 2.5\na b y -0.5\nb a z nan\n',
        "é m e\u0301 x 2.5\na m b y -0.5\nb m a z nan\n",
        "label,score\ngenuine,2.5\nimpostor,-0.5\nimpostor,\n",
        ",Score,Label\n0,2.5,True\n1,-0.5,False\n2,NA,False\n",
        "Results\n\nlabel;score\n1;2,5\n;\n-1;-0,5\n-1;nan\n",
        'claimed_id, real_id, score\na, "a", 2.5\na, b, -0.5\nb, a, nan\n',
        "probe_subject_id,probe_key,bio_ref_subject_id,score\na,1,a,2.5\nb,2,a,-0.5\na,1,b,\n",
    ],
)
def test_every_layout_gives_the_same_scores(save, text):
    file = read_scores(save(text))
    assert file.genuine.tolist() == [2.5]
    np.testing.assert_array_equal(file.impostor, [-0.5, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("label,score\n", "no scores"),
        ("0.5\n0.7\n", "lacks the columns"),
        (b"\xff\xfe1\x00", "UTF-8"),
        ("1 0.5\n\n-1 high\n", "line 3: score is 'high'"),
        ("1 high\n1 0.5\n-1 0.1\n", "line 1: score is 'high'"),
        ("2 0.7\n1 0.5\n-1 0.1\n", "line 1: the label is '2'"),
        ("b a x 0..5\na a x 1\na b x 0\n", "line 1: score is '0..5'"),
        ("1 0.5\n2 0.1\n", "line 2: the label is '2'"),
        ("1 0.5\n0 0.1\n-1 0.2\n", "both 0 and -1"),
        ("a a x 1\na b x 0\na b 0\n", "line 3: has fewer than the 4 columns"),
        ("a a x 1\na b x 0\na m b x 0\n", "line 3: has 5 values"),
        ("claimed,real,score\na,a,1\n,,0\n", "line 3: bio_ref_subject_id is empty"),
        ("left,file,right,score\na,x,a,1\n", "line 1: the header does not say"),
        ("a,1 b,1 x 0.5\n", "no name may hold a comma"),
        ("1 0.5\n-1 1_0\n", "line 2: score is '1_0'"),
        ("label;score\n1;1.234\n0;7\n", "line 2: .*decimals or thousands"),
        ("1 0.5\n1 0.6\n", "no impostor scores"),
        ("a b x 0.5\n", "no genuine scores"),
        ("1 nan\n-1 0.5\n", "no genuine scores: all 1 are NaN"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(save, text, message):
    with pytest.raises(DataError, match=rf"scores\.txt.*{message}"):
        measure_scores(save(text))


@pytest.mark.parametrize("line", ["1 0.5\n", "1;0,5\n"])
def test_rows_are_limited(save, monkeypatch, line):
    monkeypatch.setattr(module, "MAX_SCORE_ROWS", 10)
    assert read_scores(save(line * 10)).genuine.size == 10
    with pytest.raises(LimitError, match="10 rows"):
        read_scores(save(line * 11))
    # No row is parsed first, or the second one would be reported.
    with pytest.raises(LimitError, match="10 rows"):
        read_scores(save(line + line.replace("5", "x") + line * 9))


def test_a_decimal_comma_far_down_makes_a_point_mark_thousands(save):
    file = read_scores(save("label\tscore\n" + "1\t1.234\n" * 2000 + "0\t0,5\n"))
    assert (set(file.genuine), set(file.impostor)) == ({1234}, {0.5})


def test_distances_and_a_test_file(save):
    dev = save("1 1\n1 2\n1 3\n1 6\n-1 4\n-1 7\n-1 8\n-1 9\n")
    test = save("1 5\n1 5.5\n1 nan\n-1 6\n-1 7\n", "test.txt")
    found = measure_scores(dev, test=test, distances=True, far=[0.25])
    assert (found["eer"], found["threshold"], found["hter"]) == (0.25, 5, 0.25)
    assert [found["test"][key] for key in ("far", "frr", "failed")] == [0, 0.5, 1]
    assert found["at_far"][0]["threshold"] == 4
    with pytest.raises(RequestError, match="Add `distances=True`"):
        measure_scores(dev)
    with pytest.raises(RequestError, match=r"test\.txt.*Leave out `distances=True`"):
        measure_scores(dev, test=save("1 9\n-1 1\n", "test.txt"), distances=True)
    with pytest.raises(RequestError, match=r"scores\.txt.*too small for 4 .*`far"):
        measure_scores(dev, distances=True, far=[0.01])


def test_ranks_and_open_set_rates_take_a_persons_best_model(save):
    table = {"a p": (1, 9, 5), "b q": (7, 1, 6), "c r": (3, 2, 1), "d s": (8, 0, 0)}
    models = ("a a1", "a a2", "b b1")
    lines = [
        f"{model} {probe} {score}\n"
        for probe, row in table.items()
        for model, score in zip(models, row, strict=True)
    ]
    found = measure_scores(save("".join(lines)), fpir=0.5)
    assert found["cmc"] == [0.5, 1]
    assert found["open_set"] == {"threshold": 8, "fpir": 0.5, "fnir": 0.5}
    assert measure_scores(save("".join(lines[:-1])))["cmc"] is None


@seeded
@given(st.lists(st.floats(width=32), min_size=6, max_size=6))
def test_written_scores_come_back_the_same(save, values):
    scores, path = np.array(values, np.float32).reshape(2, 3), save("", "out.txt")
    is_genuine = np.array([[True, False, False], [False, True, False]])
    write_scores(path, zip(is_genuine, scores, strict=True))
    file = read_scores(path)
    np.testing.assert_array_equal(file.genuine, scores[is_genuine])
    np.testing.assert_array_equal(file.impostor, scores[~is_genuine])


pieces = ["1", "-1", "0.5", "nan", "inf", "a", " ", ",", ";", "\t", "\n", "\r", '"', "\0", "\xa0"]


@settings(seeded, max_examples=400)
@given(
    st.sampled_from(["", "1 1\n-1 0\n", "label,score\n1,1\n0,0\n", "a a x 1\nb a x 0\n"]),
    st.lists(st.sampled_from(pieces), max_size=12),
)
def test_any_text_gives_rates_or_a_message(save, start, rest):
    try:
        found = measure_scores(save(start + "".join(rest)))
    except FacespaceError as error:
        assert "scores.txt" in str(error)
    else:
        assert 0 <= found["eer"] <= 1
        json.dumps(found, allow_nan=False)
