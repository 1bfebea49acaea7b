"""A pretrained network, its fusion with ICA codes, and the ready model."""

import hashlib
import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from released import as_format_2
from synthetic import QUICK_SETTINGS, make_faces

import facespace
from facespace import Faces, Gallery
from facespace.arrays import unit_rows
from facespace.cli import cli
from facespace.embedders import embedder_for, onnx_network
from facespace.embedders.network import _LANDMARKS
from facespace.errors import CrowdError, NetworkError, PoorPhotoError
from facespace.estimators import FaceClassifier
from facespace.images import FaceFinder, FoundFace, acquire, decode
from facespace.model import model as model_module
from facespace.model.storage import chain_arrays

QUICK = {key: value for key, value in QUICK_SETTINGS.items() if key != "pca"}


@pytest.fixture
def files(monkeypatch, yunet, sface):
    monkeypatch.setenv("FACESPACE_DETECTOR", str(yunet))
    monkeypatch.setenv("FACESPACE_NETWORK", str(sface))


@pytest.fixture(scope="module")
def photos(data):
    """Three people's photos, by person."""
    faces = facespace.load_faces(data / "muct")
    return [[face.source for face in faces if face.subject == name] for name in faces.people[1:6:2]]


def field(number, content):
    """One field of a protocol buffer, which is how ONNX files are written."""
    if isinstance(content, int):
        return bytes([number << 3, content])
    size = [len(content)] if len(content) < 128 else [len(content) % 128 + 128, len(content) // 128]
    return bytes([number << 3 | 2, *size]) + content


def tensor(name, *shape):
    dimensions = b"".join(field(1, field(1, side)) for side in shape)
    return field(1, name) + field(2, field(1, field(1, 1) + field(2, dimensions)))


def node(operation, sources, target, **lists):
    content = b"".join(field(1, source) for source in sources.split())
    content += field(2, target) + field(4, operation)
    for name, numbers in lists.items():
        values = b"".join(field(8, number) for number in numbers)
        content += field(5, field(1, name.encode()) + values + b"\xa0\x01\x07")
    return field(1, content)


def pooling_network(path, cell, *, channels_last=False, norm_first=False, saturates=False):
    """Write an ONNX network whose output is the mean of each cell of each colour."""
    graph, source, side = b"", b"x", 112 // cell
    if channels_last:
        # Like any real network, it starts with a convolution, which takes three channels only.
        identity = b"".join(field(1, size) for size in (3, 3, 1, 1)) + field(2, 1) + field(8, b"w")
        graph += field(5, identity + field(9, np.eye(3, dtype="<f4").tobytes()))
        graph += node(b"Transpose", b"x", b"t", perm=[0, 3, 1, 2])
        graph += node(b"Conv", b"t w", source := b"c", kernel_shape=[1, 1])
    if saturates:
        graph += node(b"Tanh", source, source := b"s")
    graph += node(b"AveragePool", source, b"y", kernel_shape=[cell] * 2, strides=[cell] * 2)
    if norm_first:
        graph += node(b"GlobalAveragePool", source, b"n") + field(12, tensor(b"n", 1, 3, 1, 1))
    shape = (112, 112, 3) if channels_last else (3, 112, 112)
    graph += field(2, b"pool") + field(11, tensor(b"x", 1, *shape))
    graph += field(12, tensor(b"y", 1, 3, side, side))
    path.write_bytes(field(1, 7) + field(7, graph) + field(8, field(2, 13)))
    return path


def test_the_embedding_is_that_of_opencvs_warp_and_network(files, data, sface):
    face = FaceFinder("detect").subject(data / "london/001/neutral.jpg")
    source, target = (np.column_stack([z.real, z.imag]) for z in (face.landmarks, _LANDMARKS))
    warp = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=99)[0]
    net = cv2.dnn.readNetFromONNX(str(sface))
    net.setInput(
        cv2.dnn.blobFromImage(cv2.warpAffine(face.picture.colour, warp, (112, 112))), "data"
    )
    embedder = embedder_for(facespace.load_method("sface"))
    assert embedder.describe(embedder.cut(face)[None])[0] @ unit_rows(net.forward())[0] > 0.97


def test_a_fused_score_is_the_weighted_mean_of_its_parts(files, data):
    faces = facespace.load_faces(data / "orl")[:60:2]
    settings = QUICK | {"cohort": "none", "code_share": 0.3, "pca": "none", "discriminant": "none"}
    settings |= {"code_weight": "fixed", "odd_blocks": "damped"}
    methods = ["ica-fused", "sface", "ica-codes"]
    found = facespace.evaluate(
        faces, methods, protocol="first:1", settings=settings, controls=False
    )
    fused, network, codes = (result.per_split[0].test.scores for result in found.results)
    np.testing.assert_allclose(fused, 0.7 * network + 0.3 * codes, atol=1e-4)
    assert found["sface"].rank1 >= 23 / 24


def test_the_codes_count_for_less_the_further_the_head_is_turned(files, data):
    poses = [
        next((data / "pointing04/Person05").glob(f"person051*[0-9]+0+{pan}.jpg"))
        for pan in (0, 15, 45)
    ]
    shares = (facespace.load_model("ready").embed(poses)[:, 128:] ** 2).sum(axis=1)
    assert 0.2 >= shares[0] > 0.1 and shares[0] > shares[1] > shares[2] and shares[2] < 0.03


def test_a_sweep_runs_the_network_once_an_image(files, data, monkeypatch):
    faces, runs, run = facespace.load_faces(data / "orl")[:40:2], [], onnx_network.Network.run
    monkeypatch.setattr(onnx_network.Network, "run", lambda *both: runs.append(1) or run(*both))
    vary = {"metric": "angle,euclidean", "keep": "32,128"}
    assert len(facespace.sweep(faces, "sface", vary=vary, protocol="random:2x2").cells) == 4
    assert len(runs) == len(faces)


def test_crops_share_one_warp_which_a_saved_model_keeps(files, data, tmp_path):
    yale = facespace.load_faces(data / "yaleb")
    lit = [face for face in yale if face.name.endswith(("A+000E+00.pgm", "A+025E+00.pgm"))][:24]
    model = facespace.train(Faces(lit), "sface", far=0.01, fpir=0.1)
    model.save(tmp_path / "m")
    loaded = facespace.load_model(tmp_path / "m")
    assert loaded.finder.crop_landmarks == model.finder.crop_landmarks
    assert loaded.finder.crop_landmarks[0] == pytest.approx(0.22 + 0.27j, abs=0.07)
    dark = [face for face in yale if face.name.endswith("A+085E+20.pgm")][:12]
    nearest = (loaded.embed(dark) @ loaded.embed(lit[::2]).T).argmax(axis=1)
    assert (nearest == np.arange(12)).mean() > 0.9


def test_the_estimators_take_a_network(data, yunet, sface):
    faces = facespace.load_faces(data / "orl")[:40:3]
    classifier = FaceClassifier("sface", detector=yunet, network=sface)
    assert (
        classifier.fit(faces[::2], faces.subjects[::2]).score(faces[1::2], faces.subjects[1::2])
        == 1
    )


def test_another_network_gets_its_input_scaled_and_ordered(tmp_path):
    settings = {"network_mean": 127.5, "network_scale": 127.5, "network_order": "bgr"}
    settings["network"] = pooling_network(tmp_path / "Pool.onnx", 112)
    settings["network_crop"] = "smeared"  # so that the crop has one colour, with no black border
    embedder = embedder_for(facespace.load_method("sface", settings))
    face = FoundFace.ready_crop(decode(np.full((50, 50, 3), (255, 102, 153), np.uint8)))
    np.testing.assert_allclose(embedder.cut(face)["output"], [0.2, -0.2, 1], atol=1e-4)


@pytest.mark.parametrize("layout", ["channels_last", "norm_first"])
def test_a_network_of_another_layout_gives_the_same_embedding(tmp_path, layout):
    pixels = np.random.default_rng(0).integers(0, 256, (60, 60, 3), np.uint8)
    outputs = []
    for name, options in ("plain", {}), (layout, {layout: True}):
        path = pooling_network(tmp_path / f"{name}.onnx", 28, **options)
        embedder = embedder_for(facespace.load_method("sface", {"network": path}))
        outputs.append(embedder.cut(FoundFace.ready_crop(decode(pixels)))["output"])
    np.testing.assert_allclose(*outputs, rtol=1e-5)


def test_a_network_with_its_weights_in_another_file_is_told_so(tmp_path):
    outside = field(13, field(1, b"location") + field(2, b"net.onnx.data"))
    (tmp_path / "net.onnx").write_bytes(field(1, 7) + field(7, field(5, outside)))
    with pytest.raises(NetworkError, match=r"net\.onnx: keeps its weights in another file"):
        embedder_for(facespace.load_method("sface", {"network": tmp_path / "net.onnx"})).crop_type  # noqa: B018


def test_training_finds_the_scaling_that_another_network_needs(tmp_path):
    # To this network, all levels from 3 to 255 look alike unless they are scaled.
    path = pooling_network(tmp_path / "a.onnx", 8, saturates=True)
    faces, options = Faces.from_images(*make_faces(20, 3)), {"far": 0.1, "fpir": 0.5}
    found = facespace.train(faces, "sface", settings={"network": path}, detector="haar", **options)
    assert found.method.network_scale > 50 and "as now set" in " ".join(found.training.notes)
    settings = {"network": path, "network_scale": 20}
    kept = facespace.train(faces, "sface", settings=settings, detector="haar", **options)
    assert kept.method.network_scale == 20 and "scaling or order" in " ".join(kept.training.notes)


def test_a_model_names_its_network_by_checksum_and_refuses_any_other(tmp_path, monkeypatch):
    monkeypatch.delenv("FACESPACE_NETWORK", raising=False)
    own, other = pooling_network(tmp_path / "a.onnx", 8), pooling_network(tmp_path / "b.onnx", 16)
    faces = Faces.from_images(*make_faces(20, 2))
    settings = {"network": own, "pca": 15, "whiten": True}
    model = facespace.train(faces, "sface", settings=settings, far=0.1, fpir=0.5, detector="haar")
    model.save(tmp_path / "m")
    checksum = hashlib.sha256(own.read_bytes()).hexdigest()
    assert model.method.network == checksum and b"a.onnx" not in (tmp_path / "m").read_bytes()

    monkeypatch.setattr(onnx_network, "_by_checksum", {})
    with pytest.raises(NetworkError, match=f"needs the network with SHA-256 {checksum}"):
        facespace.load_model(tmp_path / "m").embed(faces[:1])
    with pytest.raises(NetworkError, match=r"b\.onnx: is not the network"):
        facespace.load_model(tmp_path / "m", network=other)
    again = facespace.load_model(tmp_path / "m", network=own)
    np.testing.assert_array_equal(again.embed(faces[:2]), model.embed(faces[:2]))


@pytest.mark.parametrize("content", [None, b"", b"version https://git-lfs"])
def test_a_file_that_is_no_network_is_named(content, tmp_path):
    if content is not None:
        (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(NetworkError, match=r"net\.onnx"):
        faces = Faces.from_images(*make_faces(3, 2))
        facespace.evaluate(faces, "sface", settings={"network": tmp_path / "net.onnx"})


def test_the_ready_model_is_small_and_holds_nobodys_template():
    model = facespace.load_model("ready")
    assert len(model.to_bytes()) < 8e6 and model.method.features == "fused"
    assert all(name.startswith("features.") for name in chain_arrays(model.chain))
    assert not model.training.digests.size


def test_a_household_starts_with_two_commands(files, photos, tmp_path):
    def status(*arguments):
        command = [sys.executable, "-m", "facespace", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode

    ada, bo, _ = photos
    assert status("enroll", "home.gallery", "Ada", ada[0]) == 0
    assert status("verify", "home.gallery", "Ada", ada[-1]) == 0
    assert status("verify", "home.gallery", "Ada", bo[0]) == 1


def test_compare_exits_0_1_or_2(files, photos, tmp_path):
    ada, bo, _ = photos
    Image.new("L", (200, 200)).save(tmp_path / "black.png")
    for other, status in (ada[-1], 0), (bo[0], 1), (tmp_path / "black.png", 2):
        result = CliRunner().invoke(cli, ["compare", str(ada[0]), str(other), "--json"])
        assert result.exit_code == status
        assert status == 2 or json.loads(result.stdout)["accepted"] == (status == 0)


def test_compare_decides_as_a_gallery_of_one_and_refuses_two_poor_photos(files, photos, tmp_path):
    ada, bo, _ = photos
    with Gallery.create(tmp_path / "g") as gallery:
        gallery.enroll("Ada", ada[0])
        claim = gallery.verify("Ada", ada[1])
    answer = facespace.compare(ada[1], ada[0])
    assert answer and answer.score == pytest.approx(claim.score, abs=1e-5)
    assert answer.threshold >= claim.threshold - 1e-5
    with pytest.raises(PoorPhotoError, match="too small"):
        facespace.compare(*(Image.open(own[0]).resize((66, 88)) for own in (ada, bo)))


def test_a_gallery_outlives_a_change_of_the_ready_model(files, photos, tmp_path, monkeypatch):
    ada = photos[0]
    with Gallery.create(tmp_path / "g") as gallery:
        gallery.enroll("Ada", ada[0])
        before = gallery.verify("Ada", ada[-1])
    shutil.copy(ada[0], tmp_path / "something else")
    monkeypatch.setattr(model_module, "_READY_FILE", tmp_path / "something else")
    assert (
        CliRunner().invoke(cli, ["enroll", str(tmp_path / "g"), "Ada", str(ada[0])]).exit_code == 0
    )
    with Gallery.open(tmp_path / "g") as gallery:
        assert gallery.verify("Ada", ada[-1]) == before


def test_a_gallery_of_an_earlier_ready_model_is_still_enrolled_into_as_ready(
    files, photos, tmp_path
):
    Gallery.create(tmp_path / "g", as_format_2(facespace.load_model("ready"))).close()
    arguments = ["enroll", str(tmp_path / "g"), "Ada", str(photos[0][0]), "--model", "ready"]
    assert CliRunner().invoke(cli, arguments).exit_code == 0


def test_the_subject_of_a_data_sets_photo_is_the_central_face(files, photos):
    group = Image.new("RGB", (720, 320))
    for place, own in enumerate(photos):
        group.paste(Image.open(own[0]), (240 * place, -40))  # MUCT's faces sit low
    model = facespace.load_model("ready")
    with pytest.raises(CrowdError):
        acquire([group], {"face": model.quality}, align=model.finder).require_all()
    scores = model.embed(Faces.from_images([group], ["Bo"])) @ model.embed([p[0] for p in photos]).T
    assert scores.argmax() == 1
