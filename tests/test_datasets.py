import io
import unicodedata
from importlib import metadata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from facespace.datasets import Faces, folders, load_faces, load_sample, manifests
from facespace.errors import DataError, FacespaceError, LimitError, RequestError

EYES = "eye1_x,eye1_y,eye2_x,eye2_y"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def fill(root, names, size=(20, 24)):
    content = io.BytesIO()
    Image.new("L", size).save(content, "PPM")
    for name in names.split() if isinstance(names, str) else names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.getvalue())
    return root


@pytest.mark.parametrize(
    ("names", "subjects"),
    [
        ("s2/9.pgm s2/10.JPG s10/1.pgm", "s2 s2 s10"),
        ("007/a.png 7/a.png NA/a.png", "007 7 NA"),
        ("ann/1.jpg ann/2.jpg", "ann ann"),
        ("ann/1.jpg Dev/1.jpg test/1.jpg", "ann Dev test"),
        ("2001/1.jpg 2002/1.jpg", "2001 2002"),
        ("female/ann/1.jpg male/bob/1.jpg", "ann bob"),
        ("staff/ann/1.jpg staff/bob/1.jpg students/cy/1.jpg", "ann bob cy"),
        ("ann/family/1.jpg ann/friends/1.jpg bob/family/1.jpg", "ann ann bob"),
        ("group_1/ann/1.jpg group_2/bob/1.jpg", "ann bob"),
        ("unzipped/set/ann/1.jpg unzipped/set/bob/1.jpg", "ann bob"),
        ("test/ann/1.jpg train/ann/1.jpg train/bob/1.jpg", "ann ann bob"),
        ("ann/1.jpg ann/old/1.jpg bob/1.jpg", "ann ann bob"),
        ("ann/2019/1.jpg bob/2020/1.jpg", "ann bob"),
        ("ann/images/1.jpg bob/images/1.jpg", "ann bob"),
        ("ann_1.jpg ann_2.jpg bob-01.jpg", "ann ann bob"),
        ("ann.jpg ann2.jpg bob(2).jpg", "ann ann bob"),
        ("Ann_Lee_0001.jpg Ann_Ray_0001.jpg Bob_Lee_0001.jpg", "Ann_Lee Ann_Ray Bob_Lee"),
        ("User.1.1.jpg User.1.2.jpg User.2.1.jpg", "User.1 User.1 User.2"),
        ("s01.happy s01.sad s02.happy s02.sad", "s01 s01 s02 s02"),
        ("ann_sad.png ann_smile.png bob_sad.png bob_smile.png", "ann ann bob bob"),
        ("Ann.jpg Bob_Ray.jpg", "Ann Bob_Ray"),
        ("test/ann_2.jpg train/ann_1.jpg train/bob_1.jpg", "ann ann bob"),
    ],
)
def test_plain_layouts_are_found(tmp_path, names, subjects):
    faces = load_faces(fill(tmp_path, names))
    assert [face.name for face in faces] == names.split()
    assert list(faces.subjects) == subjects.split()


@pytest.mark.parametrize(
    "names",
    [
        "IMG_0001.jpg IMG_0002.jpg DSC_0001.jpg",
        "1.jpg 2.jpg 3.jpg",
        "f01.jpg f02.jpg m01.jpg m02.jpg",
        "1_1.jpg 2_1.jpg 3_2.jpg 4_2.jpg",
        "1_ann.jpg 2_ann.jpg 1_bob.jpg 2_bob.jpg",
        "ann_sad_1.jpg ann_smile_1.jpg bob_sad_1.jpg bob_smile_1.jpg",
        "ann/indoor/1.jpg ann/outdoor/1.jpg bob/indoor/1.jpg bob/outdoor/1.jpg",
        "ann/holiday/1.jpg bob/wedding/1.jpg",
        "Ann/beach/1.jpg Ann/office/1.jpg Bob/party/1.jpg Bob/home/1.jpg",
        "female/001/1.jpg male/001/1.jpg",
        "train/1.jpg test/2.jpg",
    ],
)
def test_unclear_layouts_ask_for_a_pattern(tmp_path, names):
    with pytest.raises(DataError, match="`pattern="):
        load_faces(fill(tmp_path, names))


def test_sessions_from_folders(tmp_path):
    faces = load_faces(fill(tmp_path, "ann/day1/1.jpg ann/day2/1.jpg bob/day1/1.jpg"))
    assert [(f.subject, f.session) for f in faces] == [
        ("ann", "day1"),
        ("ann", "day2"),
        ("bob", "day1"),
    ]


def test_nobody_gets_another_persons_eye_file(tmp_path):
    fill(tmp_path, "ann/001_1_1.ppm bob/001_1_1.ppm")
    (tmp_path / "bob/001_1_1.pos").write_text("3 8 14 8")
    faces = load_faces(tmp_path)
    assert (faces.people, faces[0].eyes) == (("ann", "bob"), None)


def test_patterns(tmp_path):
    fill(tmp_path, "x/1-ann.jpg x/2-ann.jpg y/1-bob.jpg y/logo.png")
    faces = load_faces(tmp_path, pattern=r"^(?P<session>\d)-(?P<subject>\w+)")
    assert [(f.subject, f.session) for f in faces] == [("ann", "1"), ("ann", "2"), ("bob", "1")]
    assert "y/logo.png" in faces.notes[0]
    assert load_faces(tmp_path, pattern="^(?P<subject>[^/]+)/").people == ("x", "y")
    for pattern, cause in [("(", "regular"), ("(a)", "no group"), ("(?P<subject>Z)", "no image")]:
        with pytest.raises(RequestError, match=cause):
            load_faces(tmp_path, pattern=pattern)


def test_clutter_is_left_out_in_one_line(tmp_path):
    fill(tmp_path, "ann/1.jpg bob/1.jpg ann/._1.jpg .cache/1.jpg __MACOSX/a/1.jpg ann/2.pgm.bad")
    for name in ("README", "ann/Thumbs.db", ".DS_Store", "run.log", "results.csv"):
        (tmp_path / name).write_text("text")
    faces = load_faces(tmp_path)
    assert [face.name for face in faces] == ["ann/1.jpg", "bob/1.jpg"]
    assert len(faces.notes) == 1
    assert "9 other files" in faces.notes[0]


def test_links_are_followed_once(tmp_path):
    root = fill(tmp_path / "faces", "bob/1.jpg")
    fill(tmp_path, "elsewhere/1.jpg")
    links = {"ann": "../elsewhere", "alias": "bob", "bob/loop": "..", "up": "..", "self": "self"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert [face.name for face in load_faces(root)] == ["ann/1.jpg", "bob/1.jpg"]


def test_unicode_forms_are_one_person(tmp_path):
    fill(tmp_path, ["Zoë Li/1.jpg", unicodedata.normalize("NFD", "Zoë Li/2.jpg"), "李/1.jpg"])
    assert load_faces(tmp_path).people == ("Zoë Li", "李")


def test_odd_frames_among_crops_are_found_from_few_headers(tmp_path, monkeypatch):
    fill(tmp_path, [f"p{n % 10}/{n}.pgm" for n in range(1500)])
    fill(tmp_path, "p3/odd.pgm", size=(64, 48))
    opened, size = [], folders.image_size
    monkeypatch.setattr(folders, "image_size", lambda path: opened.append(path) or size(path))
    faces = load_faces(tmp_path)
    assert len(faces) == 1500
    assert "p3/odd.pgm" in faces.notes[0]
    assert len(opened) < 300


@pytest.mark.parametrize(
    ("usual", "others"), [((240, 320), "p0/odd.pgm"), ((20, 24), "someone/1.pgm")]
)
def test_no_photo_and_no_person_is_lost_for_its_size(tmp_path, usual, others):
    fill(tmp_path, [f"p{n % 2}/{n}.pgm" for n in range(20)], size=usual)
    assert len(load_faces(fill(tmp_path, others, size=(300, 200)))) == 21


def test_nothing_to_load(tmp_path):
    with pytest.raises(DataError, match="no images"):
        load_faces(tmp_path)
    with pytest.raises(DataError, match="no such folder"):
        load_faces(tmp_path / "absent")


def test_a_manifest_from_a_spreadsheet(tmp_path):
    fill(tmp_path, ["a/1.jpg", unicodedata.normalize("NFD", "é/2.JPG"), "a/3.jpg"])
    (tmp_path / "list.csv").write_bytes(
        f"\ufeffOur faces;;\r\n\r\nPath;Subject;Session;{EYES.replace(',', ';').upper()}\r\n"
        ".\\a\\1.jpg;007;x;10,5;20;30;21,25\r\n;;;;;;\r\né\\2.jpg;7;;;;;\r\n".encode()
    )
    for data in (tmp_path, tmp_path / "list.csv"):
        faces = load_faces(data)
        assert [(f.subject, f.session, f.eyes) for f in faces] == [
            ("007", "x", (10.5, 20, 30, 21.25)),
            ("7", None, None),
        ]
        assert all(face.source.is_file() for face in faces)
    assert "a/3.jpg" in load_faces(tmp_path).notes[1]


def test_a_protocol_file_serves_as_a_manifest(tmp_path):
    fill(tmp_path, "1.jpg 2.jpg")
    (tmp_path / "p.csv").write_text("path,subject,role\n1.jpg,a,train\n1.jpg,a,enroll\n2.jpg,b,x")
    assert load_faces(tmp_path / "p.csv").subjects == load_faces(tmp_path).subjects == ("a", "b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,subject\n", "lists no images"),
        ("path,subject\nnone.jpg,a", "line 2: there is no file 'none.jpg'"),
        ("path,subject\n1.jpg,", "line 2: the subject is empty"),
        ("path,subject\n1.jpg,a\n./1.jpg,b", "line 3.*subject b, but a on line 2"),
        ("path,subject,eye1_x\n1.jpg,a,1", "not eye1_y"),
        (f"path,subject,{EYES}\n1.jpg,a,1,2,30,", "eye2_y"),
        (f"path,subject,{EYES}\n1.jpg,a,30,2,1,2", "line 2.*swapped"),
        (f"path,subject,{EYES}\n1.jpg,a,.3,.4,.7,.4", "in pixels"),
        (f"path,subject,{EYES}\n1.jpg,a,1,2,inf,2", "finite"),
    ],
)
def test_faulty_manifests(tmp_path, content, message):
    (fill(tmp_path, "1.jpg") / "faces.csv").write_text(content)
    with pytest.raises(FacespaceError, match=message):
        load_faces(tmp_path)


def test_a_manifest_past_the_limit_is_refused_before_files_are_looked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(manifests, "MAX_MANIFEST_ROWS", 2000)
    (tmp_path / "faces.csv").write_text("path,subject\n" + "absent.jpg,a\n" * 2001)
    with pytest.raises(LimitError, match="2,000 rows"):
        load_faces(tmp_path)


def test_two_manifests_are_one_too_many(tmp_path):
    for name in ("a.csv", "b.csv"):
        (fill(tmp_path, "1.jpg") / name).write_text("path,subject\n1.jpg,a")
    with pytest.raises(DataError, match="several manifests"):
        load_faces(tmp_path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("faces"), "1.jpg")


@seeded
@given(
    rows=st.lists(
        st.lists(
            st.sampled_from(["1.jpg", "1", "9", "", "nan"]) | st.text('a1./\\"\0\n'), max_size=7
        ),
        max_size=3,
    )
)
def test_any_manifest_gives_faces_or_a_message(folder, rows):
    (folder / "faces.csv").write_text("\n".join([f"path,subject,{EYES}", *map(",".join, rows)]))
    try:
        faces = load_faces(folder)
    except FacespaceError as error:
        assert "faces.csv" in str(error)
    else:
        assert [face.source.name for face in faces] == ["1.jpg"]


@seeded
@given(
    paths=st.sets(
        st.tuples(
            st.lists(
                st.sampled_from(["ann", "bob", "male", "test", "2020", "day1"]), max_size=3
            ).map(tuple),
            st.text("ab12_ (", min_size=1, max_size=5),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_any_layout_gives_faces_or_a_message(tmp_path_factory, paths):
    names = ["/".join([*parts, f"{name}.png"]) for parts, name in paths]
    try:
        faces = load_faces(fill(tmp_path_factory.mktemp("layout"), names))
    except DataError as error:
        assert "`pattern=" in str(error)
    else:
        assert all(face.subject in face.name for face in faces)
        assert len(faces) == len(names) or any("Left out" in note for note in faces.notes)


def test_faces_from_arrays():
    faces = Faces.from_images(
        np.zeros((3, 8, 8)), np.array([10, 2, 2]), eyes=[None, [(1, 2), (6, 2)], np.arange(4) * 2]
    )
    assert (faces.subjects, faces.people) == (("10", "2", "2"), ("2", "10"))
    assert [face.eyes for face in faces[1:]] == [(1, 2, 6, 2), (0, 2, 4, 6)]
    with pytest.raises(RequestError, match="3 images but 2 subjects"):
        Faces.from_images(np.zeros((3, 8, 8)), ["a", "b"])


@pytest.mark.parametrize(
    ("name", "images", "people"), [("orl", 400, 40), ("yaleb", 2414, 38), ("muct", 2253, 276)]
)
def test_real_folders_load_as_they_are(data, name, images, people):
    faces = load_faces(data / name)
    assert (len(faces), len(faces.people)) == (images, people)
    assert all(bool(face.eyes and face.session) == (name == "muct") for face in faces)


def test_the_sample():
    faces = load_sample()
    assert (len(faces), len(faces.people)) == (398, 40)
    assert {face.source.shape for face in faces} == {(112, 92)}


def test_the_sample_is_repaired(data):
    for face in load_sample():
        difference = abs(np.asarray(Image.open(data / "orl" / face.name), int) - face.source)
        assert difference.max() <= 3, face.name


def test_a_missing_sample_names_the_extra(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "distribution", absent)
    with pytest.raises(DataError, match="demo extra"):
        load_sample()
