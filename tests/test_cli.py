import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from serving import answer, run
from synthetic import QUICK_SETTINGS, write_faces

import facespace
from facespace.cli import cli
from facespace.method import PRESETS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli") / "faces"
    write_faces(folder, 30, 4)
    return folder


@pytest.fixture(scope="module")
def photos(folder):
    return [face.source for face in facespace.load_faces(folder)]


@pytest.fixture(scope="module")
def model(folder):
    quick = [f"--set={key}={value}" for key, value in QUICK_SETTINGS.items() if key != "pca"]
    trained = answer("train", folder, "--out", folder.parent / "a.model", "--far", 0.005, *quick)
    assert trained["far"] == 0.005
    return folder.parent / "a.model"


@pytest.fixture
def gallery(model, photos, tmp_path):
    run("enroll", tmp_path / "g.gallery", "[bold]Ada", *photos[:3], "--model", model)
    return tmp_path / "g.gallery"


@pytest.mark.parametrize("name", cli.commands)
def test_every_help_has_an_example(name):
    assert f"  facespace {name}" in run(name, "--help").stdout.partition("Example")[2]


def test_a_failed_first_enrolment_leaves_no_gallery(model, photos, place):
    run("enroll", place, "Ada", photos[0], "absent.png", "--model", model, status=2)
    assert "Started" in run("enroll", place, "Ada", photos[0], "--model", model).stderr
    assert answer("list", place)["people"][0]["photos"] == 1


def test_the_next_command_deletes_what_a_killed_first_enrolment_left(model, photos, tmp_path):
    program = """
import os, facespace, facespace.cli
facespace.Gallery.backup = lambda *_: os._exit(9)
facespace.cli.main()
"""
    (temporary := tmp_path / "temporary").mkdir()
    (home := tmp_path / "home").mkdir()
    request = "enroll", home / "g", "Ada", photos[0], "--model", model
    killed = subprocess.run(
        [sys.executable, "-c", program, *request], env=os.environ | {"TMPDIR": str(temporary)}
    )
    assert killed.returncode == 9 and list(home.iterdir()) and not list(temporary.iterdir())
    run(*request)
    assert list(home.iterdir()) == [home / "g"]


def test_a_first_enrolment_joins_a_gallery_that_was_started_meanwhile(
    model, photos, tmp_path, monkeypatch
):
    backup, path = facespace.Gallery.backup, tmp_path / "g"

    def too_late(gallery, copy):
        with facespace.Gallery.create(path, gallery.model) as other:
            other.enroll("Bo", photos[4])
        return backup(gallery, copy)

    monkeypatch.setattr(facespace.Gallery, "backup", too_late)
    run("enroll", path, "Ada", photos[0], "--model", model)
    assert [person["name"] for person in answer("list", path)["people"]] == ["Ada", "Bo"]


def test_evaluate_prints_a_table_or_json(folder):
    request = "evaluate", folder, "--method", "liu-ica", "--set", "pca=12"
    (result,) = answer(*request, "--protocol", "first:2")["results"]
    assert result["settings"]["pca"] == 12 and result["failed"] == 0
    assert result["far"] is result["frr"] is result["hter"] is None
    table = run(*request, "--protocol", "first:2").stdout
    assert f"{100 * result['eer']:.2f}" in table and "\x1b" not in table
    assert "Chosen because" in run(*request).stdout


def test_sweep_reports_and_clears_its_checkpoint(folder, tmp_path):
    request = "sweep", folder, "--method", "havran-ica", "--vary", "pca=3:4", "--vary", "keep=all"
    assert len(answer(*request, "--out", tmp_path)["cells"]) == 7
    assert (tmp_path / "report.html").exists() and not (tmp_path / "sweep.checkpoint").exists()
    assert "optimistic" in run(*request, "--protocol", "first:2").stdout


def test_metrics_reads_a_score_file(tmp_path):
    (tmp_path / "s.txt").write_text("1 3\n1 4\n1 1\n-1 2\n-1 0\n-1 -1\n")
    assert answer("metrics", tmp_path / "s.txt")["eer"] == pytest.approx(1 / 3)
    (tmp_path / "t.txt").write_text("1 3\n1 4\n-1 2\n-1 0\n")
    assert "EER 33.33%" in run("metrics", tmp_path / "s.txt", "--test", tmp_path / "t.txt").stdout


@pytest.mark.parametrize("name", ["ica-codes", "havran-ica"])
def test_a_printed_method_reads_back(tmp_path, name):
    (tmp_path / "mine.toml").write_text(run("methods", name).stdout)
    assert facespace.load_method(tmp_path / "mine.toml").settings() == PRESETS[name].settings()
    assert name in run("methods").stdout and len(answer("methods")["methods"]) == len(PRESETS)


def test_verify_exits_0_1_or_2(gallery, photos, tmp_path):
    Image.fromarray(np.zeros((56, 46), np.uint8)).save(tmp_path / "black.png")
    assert answer("verify", gallery, "[bold]Ada", photos[3])["accepted"] is True
    assert (
        "Rejected as [bold]Ada" in run("verify", gallery, "[bold]Ada", photos[9], status=1).stdout
    )
    for name, photo in ("[bold]Ada", tmp_path / "black.png"), ("Bo", photos[3]):
        assert run("verify", gallery, name, photo, "--json", status=2).stdout == ""


def test_identify_lists_the_nearest_people_when_asked(gallery, photos):
    assert len(run("identify", gallery, photos[3]).stdout.splitlines()) == 1
    _, nearest = run("identify", gallery, photos[3], "--top", 1).stdout.splitlines()
    assert nearest.startswith("  [bold]Ada: score")


def test_identify_goes_on_past_a_bad_photo(gallery, photos):
    found = answer("identify", gallery, photos[3], "no\x1b[2Jfile.png", photos[9], status=2)
    assert [row["name"] for row in found["results"]] == ["[bold]Ada", None]
    assert len(found["failures"]) == 1
    assert "no\\x1b[2Jfile" in run("identify", gallery, "no\x1b[2Jfile.png", status=2).stderr


def test_people_are_listed_renamed_and_removed(gallery, folder):
    # Three of these photos are enrolled already, under Ada's name.
    assert len(answer("enroll", gallery, "--from", folder)["skipped"]) in (3, 4)
    assert answer("enroll", gallery, "--from", folder, "--force")["photos"] == 120
    run("rename", gallery, "[bold]Ada", "Ada")
    run("remove", gallery, "p003")
    assert answer("list", gallery)["people"][0] == {"name": "Ada", "photos": 3}
    assert "p003" not in run("list", gallery).stdout
    assert "30 people and 119 photos" in run("inspect", gallery).stdout


def test_a_gallery_is_corrected_backed_up_restored_and_migrated(gallery, model, photos, tmp_path):
    name, copy = "[bold]Ada", tmp_path / "copy"
    assert "insist with --force" in run("enroll", gallery, name, photos[9], status=2).stderr
    run("enroll", gallery, name, photos[9], "--force")
    wrong = answer("list", gallery, name)["photos"][-1]["id"]
    assert f"{wrong}  20" in run("list", gallery, name).stdout
    assert answer("remove", gallery, name, "--photo", wrong)["photos"] == 1
    assert answer("backup", gallery, copy)["photos"] == 3
    assert "--force" in run("backup", gallery, copy, status=2).stderr
    assert "facespace migrate" in run("remove", gallery, name).stderr
    assert answer("restore", copy, gallery)["returned"] == [name]
    assert name in run("migrate", gallery, "--model", model, status=2).stderr
    moved = answer("migrate", gallery, "--model", model, "--from", photos[0].parent)
    assert (moved["photos"], moved["lost"]) == (3, [])


def test_calibrate_changes_a_gallery_in_place_and_a_model_by_copy(gallery, model, tmp_path):
    write_faces(tmp_path / "new", 12, 2, seed=3)
    run("calibrate", gallery, tmp_path / "new", "--far", "0.01")
    assert answer("inspect", gallery)["model"]["calibration_people"] == 12
    run("calibrate", model, "--far", "0.02", "--out", tmp_path / "b.model")
    assert [answer("inspect", m)["far"] for m in (model, tmp_path / "b.model")] == [0.005, 0.02]


def test_evaluate_measures_a_saved_model_on_new_faces_only(gallery, model, folder, tmp_path):
    new = write_faces(tmp_path / "new", 14, 5, seed=4)
    (result,) = answer("evaluate", new, "--model", gallery)["results"]
    assert result["promised"]["far"] == 0.005 and result["promised"]["in_gallery"]["far"] < 0.02
    printed = run("evaluate", new, "--model", model, "--out", tmp_path / "report").stdout
    assert "Promised" in printed and "In a gallery of these people" in printed
    assert "In a gallery of these people" in (tmp_path / "report" / "report.html").read_text(
        "utf-8"
    )
    assert "trained this model" in run("evaluate", folder, "--model", model, status=2).stderr


def test_nothing_is_replaced_unasked(gallery, model, folder):
    before = model.read_bytes(), gallery.read_bytes()
    assert "--force" in run("train", folder, "--out", model, status=2).stderr
    assert "is a gallery" in run("train", folder, "--out", gallery, "--force", status=2).stderr
    run("enroll", model, "--from", folder, "--model", model, status=2)
    assert (model.read_bytes(), gallery.read_bytes()) == before


def test_inspect_lists_what_is_wrong(tmp_path):
    write_faces(tmp_path, 3, 4)
    paths = [face.source for face in facespace.load_faces(tmp_path)]
    paths[4].write_bytes(paths[0].read_bytes())
    paths[1].write_bytes(paths[1].read_bytes()[:200])
    Image.new("L", (46, 56)).save(paths[2])
    found = answer("inspect", tmp_path, "--sheet", tmp_path / "sheet.png")
    assert (found["images"], found["people"], found["sizes"]) == (12, 3, {"46x56": 11})
    assert [len(found[key]) for key in ("conflicts", "unreadable", "failures")] == [1, 1, 1]
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.width > 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "nowhere"], "nowhere"),
        (["evaluate", ".", "--method", "eigenface"], "Did you mean eigenfaces"),
        (["evaluate", ".", "--set", "pca"], "KEY=VALUE"),
        (["enroll", "g", "Ada"], "at least one IMAGE"),
        (["verify", "nowhere", "Ada", "a.png"], "nowhere: does not exist"),
    ],
)
def test_mistakes_get_one_message_and_status_2(arguments, message):
    assert message in run(*arguments, status=2).stderr


def test_help_and_verify_import_nothing_heavy(gallery, photos):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "facespace", *arguments]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in lines.splitlines()}

    assert not imported("--help") & {"numpy", "pydantic", "rich"}
    heavy = {"scipy", "sklearn", "numba", "matplotlib", "huggingface_hub", "rich"}
    assert not imported("verify", gallery, "[bold]Ada", photos[3]) & heavy


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_leaves_no_traceback_and_keeps_the_sweeps_progress(folder, tmp_path):
    command = [sys.executable, "-m", "facespace", "sweep", folder, "--method", "havran-ica"]
    command += ["--vary", "seed=0:5000", "--out", tmp_path]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(tmp_path.iterdir()):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1] == "Interrupted.\n"
    assert process.returncode == 130
    assert [file.name for file in tmp_path.iterdir()] == ["sweep.checkpoint"]


def test_the_demo_accepts_a_client_and_turns_away_a_stranger(tmp_path, monkeypatch):
    # The test of the page on training runs the default with all its copies, on the same faces.
    monkeypatch.setitem(PRESETS, "ica-codes", PRESETS["ica-codes"].variant(copies=1))
    found = answer("demo", "--out", tmp_path)
    assert found["results"][0]["method"] == "ica-codes" and found["results"][0]["rank1"] > 0.95
    assert found["client"]["verify"]["accepted"] and not found["stranger"]["verify"]["accepted"]
    assert found["stranger"]["identify"]["name"] is None
    assert (tmp_path / "report.html").exists()
