"""The files that people bring, and files past the limits, through the command line."""

import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from ordinary import BAD_FILES, FACE, LOSSLESS, LOSSY, NO_FACES, turned
from PIL import Image
from serving import ADA, encoded, quick_model
from synthetic import write_faces

import facespace
from facespace.cli import cli


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    with facespace.Gallery.create(tmp_path_factory.mktemp("in") / "g", quick_model()) as gallery:
        gallery.enroll("Ada", ADA[:3])
        return gallery.path


@pytest.fixture
def saved(tmp_path):
    def save(content, name="subject01.happy"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("kind", LOSSLESS | LOSSY)
def test_every_format_gives_the_same_score(gallery, saved, kind):
    clean, other = (
        json.loads(run("verify", gallery, "Ada", saved(content), "--json").stdout)["score"]
        for content in (encoded(FACE), (LOSSLESS | LOSSY)[kind])
    )
    assert other == pytest.approx(clean, rel=0.05 if kind in LOSSY else 1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [*BAD_FILES, *((encoded(image), "no face") for image in NO_FACES.values())],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_refused_by_every_command(gallery, saved, content, cause):
    for command in ("verify", gallery, "Ada"), ("enroll", gallery, "Ada"), ("identify", gallery):
        result = run(*command, saved(content))
        assert result.exit_code == 2 and not result.stdout
        assert "subject01.happy: " in result.stderr and cause in result.stderr


def test_phone_photos_and_crowds(data, yunet, saved, tmp_path):
    ada, bob = (data / "muct-photos" / name for name in ("i000qa-fn.jpg", "i001qa-mn.jpg"))
    others = facespace.load_faces(data / "muct")[18:288]
    model = facespace.train(others, "eigenfaces", far=0.01, fpir=0.05, detector=yunet)
    model.save(tmp_path / "m")
    assert run("enroll", tmp_path / "g", "Ada", ada, "--model", tmp_path / "m").exit_code == 0
    large = saved(turned(Image.open(ada).resize((3024, 4032)), "JPEG"), "IMG_1.JPG")
    assert run("verify", tmp_path / "g", "Ada", large).exit_code == 0
    pair = saved(encoded(np.hstack([Image.open(ada), Image.open(bob)])))
    assert "2 faces" in run("verify", tmp_path / "g", "Ada", pair).stderr
    found = json.loads(run("identify", tmp_path / "g", pair, "--json").stdout)["results"]
    assert {face["name"] for face in found} == {"Ada", None}
    assert (
        "no face was found"
        in run("identify", tmp_path / "g", data / "formats/heif/arrow.heic").stderr
    )


def test_a_cluttered_folder_and_a_spreadsheets_manifest_give_the_clean_result(tmp_path):
    def rates(*data):
        result = run("evaluate", *data, "--method", "eigenfaces", "--protocol", "first:2", "--json")
        return json.loads(result.stdout)["results"][0]["cmc"], json.loads(result.stdout)["data"][
            "people"
        ]

    folder = write_faces(tmp_path / "faces", 4, 3)
    expected = rates(folder)
    for name in ".DS_Store", "p000/Thumbs.db", "p001/._1.png", "README.txt":
        (folder / name).write_text("clutter")
    assert rates(folder) == rates(folder, "--pattern", "(?P<subject>p...)/") == expected
    names = "007", "7", "NA", "=1+1"
    rows = [f"faces\\p00{p}\\{n}.png;{names[p]}" for p in range(4) for n in (1, 2, 3)]
    text = "\r\n".join(["Our faces;", "Path;SUBJECT", ";", *rows])
    (tmp_path / "list.csv").write_bytes(text.encode("utf-8-sig"))
    assert rates(tmp_path / "list.csv") == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
@pytest.mark.parametrize(
    ("start", "size", "arguments", "limit"),
    [
        (b"P5 60000 60000 255\n", 100, ["verify", "GALLERY", "Ada", "big"], "100 megapixels"),
        (b"P5 9000 9000 255\n", 3 * 10**9, ["verify", "GALLERY", "Ada", "big"], "500 MB"),
        (b"1 0.5\n", 5 * 10**9, ["metrics", "big"], "limit"),
        (b"path,subject\n", 5 * 10**9, ["evaluate", "big"], "limit"),
        (b"pca = 3\n", 3 * 10**9, ["evaluate", ".", "--method", "big"], "100,000 bytes"),
        (
            b"",
            3 * 10**9,
            ["enroll", "new", "Ada", "big", "--model", "big"],
            "not a facespace model",
        ),
        (b"", 0, ["rename", "GALLERY", "Ada", "x" * 100_000], "limit is 200"),
        (b"", 0, ["sweep", ".", "--vary", "seed=0:9999", "--vary", "pca=1:9999"], "500,000"),
    ],
    ids=["pixels", "image", "scores", "manifest", "method", "model", "name", "sweep"],
)
def test_past_a_limit_the_refusal_needs_little_time_or_memory(
    gallery, tmp_path, start, size, arguments, limit
):
    import resource

    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    with (tmp_path / "big").open("wb") as file:
        file.write(start)
        file.truncate(size)  # sparse, so it takes no room
    command = [
        sys.executable,
        "-m",
        "facespace",
        *(gallery if a == "GALLERY" else a for a in arguments),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=capped)
    assert done.returncode == 2 and limit in done.stderr and len(done.stderr) < 400, done.stderr
