from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facespace.datasets import (
    Faces,
    Protocol,
    Split,
    duplicate_groups,
    load_faces,
    load_protocol,
)
from facespace.datasets.published import XM2VTS_DEV_IMPOSTORS, XM2VTS_TEST_IMPOSTORS
from facespace.errors import DataError, RequestError
from facespace.images import decode


def labelled(people, shots, sessions=(None,)):
    rows = list(product(range(people), range(shots), sessions))
    return Faces.from_images(
        [f"{n}.png" for n in range(len(rows))], [r[0] for r in rows], sessions=[r[2] for r in rows]
    )


def touch(root, names, text=""):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def values(protocol, role, field="name"):
    return [getattr(protocol.faces[i], field) for i in getattr(protocol.splits[0], role)]


def people(protocol, role):
    return set(values(protocol, role, "subject"))


def sizes(protocol):
    return tuple(len(values(protocol, role)) for role in ("train", "enroll", "dev", "test"))


def test_first():
    protocol = load_protocol(labelled(2, 3), "first:2")
    assert values(protocol, "train") == values(protocol, "enroll")
    assert values(protocol, "test") == ["2.png", "5.png"]


def test_random_splits_follow_the_seed():
    faces = labelled(10, 6)
    protocol = load_protocol(faces, "random:2")
    assert len({split.enroll.tobytes() for split in protocol.splits}) == 10
    assert sizes(protocol) == (20, 20, 0, 40)
    assert load_protocol(faces, "random:2x3").splits == protocol.splits[:3]
    assert load_protocol(faces, "random:2", seed=1).splits != protocol.splits


def test_unseen_people_and_sessions():
    protocol = load_protocol(labelled(10, 3, "ab"), "unseen:2")
    assert sizes(protocol) == (30, 10, 0, 15)
    assert people(protocol, "train").isdisjoint(people(protocol, "enroll"))
    assert set(values(protocol, "test", "session")) == {"b"}


def test_lausanne_has_the_published_proportions_and_splits_by_session():
    protocol = load_protocol(labelled(295, 2, [10, 2, 1, 3]))
    clients = people(protocol, "enroll")
    dev, test = (people(protocol, role) - clients for role in ("dev", "test"))
    assert (protocol.name, len(clients), len(dev), len(test)) == ("lausanne", 200, 25, 70)
    assert dev.isdisjoint(test)
    assert people(protocol, "train") == clients
    split = protocol.splits[0]
    assert not split.cross_claims
    for part, sessions in [(split.enroll, {"1", "2"}), (split.dev, {"3"}), (split.test, {"10"})]:
        assert {f.session for f in protocol.faces.take(part) if f.subject in clients} == sessions


@pytest.mark.parametrize(
    ("faces", "name", "expected"),
    [
        (labelled(40, 10), "lausanne", (130, 130, 102, 168)),
        (labelled(5, 4), "holdout", (10, 10, 5, 5)),
        (labelled(40, 2), "holdout", (40, 40, 0, 40)),
        (labelled(5, 3, "ab"), "holdout", (10, 10, 5, 15)),
        (labelled(5, 4, "a"), "holdout", (10, 10, 5, 5)),
    ],
)
def test_the_default_fits_the_data(faces, name, expected):
    protocol = load_protocol(faces)
    assert (protocol.name, sizes(protocol)) == (name, expected)
    assert "because" in protocol.description


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    shots=st.lists(st.lists(st.sampled_from([None, "a", "b", "c"]), min_size=1), max_size=40),
    name=st.sampled_from([None, "first:2", "random:1x2", "unseen", "lausanne", "holdout"]),
)
def test_no_generated_split_leaks(shots, name):
    subjects = [person for person, sessions in enumerate(shots) for _ in sessions]
    sessions = [session for person in shots for session in person]
    faces = Faces.from_images(np.zeros((len(subjects), 1, 1)), subjects, sessions=sessions)
    try:
        protocol = load_protocol(faces, name)
    except RequestError:
        assert name or len(shots) < 2 or len(subjects) == len(shots)
        return
    used = set()
    for split in protocol.splits:
        sides = [{*split.train, *split.enroll}, set(split.dev), set(split.test)]
        assert all(a.isdisjoint(b) for a, b in combinations(sides, 2))
        used.update(*sides)
    assert used == set(range(len(protocol.faces)))
    if "split by session" in protocol.description:
        enroll, test = (
            set(zip(values(protocol, r, "subject"), values(protocol, r, "session"), strict=True))
            for r in ("enroll", "test")
        )
        assert enroll.isdisjoint(test)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lausane", "Did you mean lausanne"),
        ("frist:2", "Did you mean first"),
        ("first", "first:K"),
        ("first:0", "first:K"),
        ("random:2x", "random:KxR"),
        ("first:3", "most that works is 2"),
        ("lausanne", "needs 6 people"),
        ("unseen", "needs 4 people"),
    ],
)
def test_requests_that_cannot_be_met(name, message):
    with pytest.raises(RequestError, match=message):
        load_protocol(labelled(3, 3), name)


def test_a_leaking_protocol_cannot_be_made_by_hand():
    with pytest.raises(DataError, match="leaks"):
        Protocol("mine", labelled(2, 2), (Split.of([0, 1], [0], [], [1]),))


def from_file(root, rows):
    touch(root / "data", [f"{n}.png" for n in range(5)])
    (root / "p.csv").write_text("\n".join(["path,subject,role", *rows.split()]))
    return load_protocol(root / "data", root / "p.csv")


@pytest.mark.parametrize("role", ["train", "enroll", "Gallery"])
def test_one_of_train_and_enroll_serves_for_both(tmp_path, role):
    protocol = from_file(tmp_path, f"0.png,a,{role} 1.png,a,test 2.png,b,test")
    assert values(protocol, "train") == values(protocol, "enroll") == ["0.png"]
    assert len(protocol.faces) == 3
    assert protocol.splits[0].cross_claims


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0.png,a,enroll ./0.png,a,test", "0.png is in test and also in train"),
        ("0.png,a,enroll 1.png,a,dev 1.png,a,test", "in test and also in dev"),
        ("0.png,a,enroll 1.png,a,train 1.png,a,dev 2.png,a,test", "in dev and also in train"),
        ("0.png,a,enroll 0.png,b,enroll 1.png,a,test", "subject b, but a"),
        ("0.png,a,enroll 1.png,a,tset", "line 3.*Did you mean test"),
        ("0.png,a,enroll", "no row has the role test"),
        ("0.png,a,enroll 1.png,b,test", "no test image shows an enrolled person"),
    ],
)
def test_faulty_protocol_files(tmp_path, rows, message):
    with pytest.raises(DataError, match=message):
        from_file(tmp_path, rows)


def test_a_protocol_file_wins_over_the_manifest(tmp_path):
    eyes = "eye1_x,eye1_y,eye2_x,eye2_y"
    touch(tmp_path, ["0.png", "1.png"])
    touch(tmp_path, ["faces.csv"], f"path,subject,{eyes}\n0.png,x,1,1,9,1\n1.png,y,1,1,9,1")
    touch(tmp_path, ["p.csv"], f"path,subject,role,{eyes}\n0.png,a,enroll,2,2,8,2\n1.png,a,test")
    faces = load_protocol(tmp_path, tmp_path / "p.csv").faces
    assert [(f.subject, f.eyes) for f in faces] == [("a", (2, 2, 8, 2)), ("a", (1, 1, 9, 1))]


def test_copies_leave_generated_probes():
    protocol = load_protocol(labelled(2, 4), "first:1")
    assert protocol.without_duplicates([*range(6), None, None]) is protocol
    cleaned = protocol.without_duplicates("aabbcdef")
    assert values(cleaned, "test") == ["2.png", "5.png", "6.png", "7.png"]
    assert cleaned.faces is protocol.faces
    assert "0.png = 1.png" in cleaned.notes[0]
    with pytest.raises(DataError, match="under two people"):
        protocol.without_duplicates("abcdaefg")
    assert duplicate_groups(["a", None, "b", "a", None]) == [[0, 3]]


def test_copies_across_a_protocol_file_are_refused(tmp_path):
    protocol = from_file(tmp_path, "0.png,a,enroll 1.png,a,test 2.png,a,test")
    with pytest.raises(DataError, match=r"1\.png is in test and also in train, as 0\.png"):
        protocol.without_duplicates("aab")
    assert protocol.without_duplicates("abb").splits == protocol.splits


@pytest.mark.parametrize(("name", "files"), [("orl", 2), ("yaleb", 1), ("muct", 3)])
def test_real_data_hold_no_leak(data, protocols, name, files):
    faces = load_faces(data / name)
    assert not duplicate_groups(decode(face.source).digest for face in faces)
    made = [load_protocol(faces, path) for path in protocols.glob(f"{name}-*.csv")]
    assert len(made) == files


def test_yale_b_subsets(data, protocols):
    faces = load_faces(data / "yaleb")
    subsets = [load_protocol(faces, f"yaleb:{n}") for n in (2, 3, 4, 5)]
    assert [values(p, "test", "subject").count("yaleB01") for p in subsets] == [12, 12, 14, 19]
    assert sizes(load_protocol(faces, "yaleb")) == (263, 263, 0, 2151)
    fixed = load_protocol(faces, protocols / "yaleb-light.csv")
    assert {name for p in subsets[1:] for name in values(p, "test")} == set(values(fixed, "test"))


@pytest.fixture(scope="module")
def xm2vts(tmp_path_factory):
    impostors = [*XM2VTS_DEV_IMPOSTORS, *XM2VTS_TEST_IMPOSTORS]
    ids = impostors + [n for n in range(372) if n not in impostors][:200]
    names = [f"{n:03}/{n:03}_{s}_{shot}.ppm" for n, s, shot in product(ids, "1234", "12")]
    root = touch(tmp_path_factory.mktemp("xm2vts"), names)
    return load_faces(touch(root, ["eyes/003_1_1.pos"], "300 280 410 282\n"))


@pytest.mark.parametrize(
    ("name", "enrolled", "claims"),
    [
        ("xm2vts-1", "1_1 2_1 3_1", [(600, 40_000), (400, 112_000)]),
        ("xm2vts-2", "1_1 1_2 2_1 2_2", [(400, 40_000), (400, 112_000)]),
    ],
)
def test_xm2vts_claims(xm2vts, name, enrolled, claims):
    protocol = load_protocol(xm2vts, name)
    clients = people(protocol, "enroll")
    for role, expected in zip(("dev", "test"), claims, strict=True):
        genuine = [subject in clients for subject in values(protocol, role, "subject")]
        assert (sum(genuine), genuine.count(False) * len(clients)) == expected
    assert not protocol.splits[0].cross_claims
    assert {name[-7:-4] for name in values(protocol, "enroll")} == set(enrolled.split())
    assert values(protocol, "enroll", "eyes")[0] == (300, 280, 410, 282)
    with pytest.raises(DataError, match="all 8 images"):
        load_protocol(xm2vts[1:], name)


def test_xm2vts_impostors_are_the_published_ones(data):
    for name, ids in [("evaluation", XM2VTS_DEV_IMPOSTORS), ("test", XM2VTS_TEST_IMPOSTORS)]:
        listed = (data / "xm2vts-ids" / f"impostors_{name}.txt").read_text().split()
        assert tuple(map(int, listed)) == ids


def test_grey_feret(data, tmp_path):
    lists = data / "feret-lists"
    names = [line.split()[0] for line in (lists / "coords.3368").read_text().splitlines()]
    faces = load_faces(touch(tmp_path, [f"cd{n[4]}/{n}.tif" for n in names]))
    for name, train, test in [
        ("fb", 501, 1195),
        ("fc", 501, 194),
        ("dup1", 402, 722),
        ("dup2", 501, 234),
    ]:
        protocol = load_protocol(faces, f"feret-{name}:{lists}")
        assert sizes(protocol) == (train, 1196, 0, test)
        assert bool(protocol.notes) == (train < 501)
        assert all(face.eyes for face in protocol.faces)
    with pytest.raises(DataError, match="feret-fb:FOLDER"):
        load_protocol(faces, "feret-fb")
    with pytest.raises(DataError, match="that the data lack"):
        load_protocol(faces[100:], f"feret-fb:{lists}")


def test_colour_feret(tmp_path):
    for pose in ("fa", "fb"):
        stems = {n: f"{n}_930831_{pose}_a" for n in ("00001", "00002")}
        for folder in ("images", "smaller", "thumbnails"):
            touch(tmp_path / "dvd1/data" / folder, [f"{n}/{s}.ppm.bz2" for n, s in stems.items()])
        touch(
            tmp_path / "dvd1/data/ground_truths/name_value",
            [f"{n}/{s}.txt" for n, s in stems.items()],
            "pose=fa\nleft_eye_coordinates=326 332\nright_eye_coordinates=202 334\n",
        )
        listed = "".join(f"{n} {s}.ppm\n" for n, s in stems.items())
        touch(tmp_path, [f"dvd1/doc/partitions/{pose}.txt"], listed)
    touch(tmp_path, ["dvd2/gray_feret_cd1/00001fa010_930831.tif.bz2"])
    touch(tmp_path, ["dvd1/data/images/00001/00001_930831_fa_a.ppm"])
    assert len(load_faces(tmp_path)) == 4
    protocol = load_protocol(tmp_path, "feret-fb")
    assert sizes(protocol) == (2, 2, 0, 2)
    assert all("/images/" in face.name for face in protocol.faces)
    assert {(f.session, f.eyes) for f in protocol.faces} == {("930831", (202, 334, 326, 332))}
