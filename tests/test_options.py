"""No option of a command is dropped, and the commands that a report prints give its figures."""

import html
import re
import shlex
import shutil

import click
import pytest
from serving import answer, run
from synthetic import write_faces

import facespace
from facespace.cli import cli


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_faces(tmp_path_factory.mktemp("options") / "faces", 10, 4)


def commands(group=cli, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


def test_every_option_with_one_value_is_refused_the_second_time():
    checked = 0
    for path, command in commands():
        for option in command.params:
            if isinstance(option, click.Option) and not (option.is_flag or option.multiple):
                flag = option.opts[0]
                assert f"{flag} takes one value" in run(*path, flag, 1, flag, 2, status=2).stderr
                checked += 1
    assert checked > 80


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evaluate x --photos", "--photos has no effect"),
        ("evaluate x --set pca=3 --set PCA=4", "pca is given several values"),
        ("evaluate x y z --protocol a --protocol b", "once for each DATA"),
        ("evaluate x --features f.npy --set light=log", "light acts on images"),
        ("sweep x --vary pca=3 --set pca=4", "both set and varied"),
        ("watch g x --json --csv", "not both"),
        ("demo --port 1", "--port has no effect"),
        ("demo --serve --json", "--json has no effect"),
        ("enroll g Ada a.png --pattern x", "--pattern has no effect"),
        ("enroll g Ada --until 7d --force", "--force has no effect"),
        ("calibrate m --far 0.1 --pattern x", "--pattern has no effect"),
        ("inspect a.model --sheet a.png", "--sheet has no effect"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(words, message):
    assert message in run(*words.split(), status=2).stderr


def test_repeated_options_all_count(folder):
    curves = (
        "--degrade",
        "blur=1",
        "--degrade",
        "blur=3:4",
        "--by",
        "person",
        "--by",
        "person+person",
    )
    found = answer("evaluate", folder, "--method", "eigenfaces", *curves, "--detector", "haar")
    assert found["curves"][0]["levels"] == [1, 3, 4] and len(found["groups"]["eigenfaces"]) == 20
    assert "`detector` was not needed" in found["notes"][-1]
    methods = "--method", "eigenfaces", "--method", "liu-ica"
    swept = answer("sweep", folder, *methods, "--vary", "pca=3", "--vary", "pca=5")
    cells = [(cell["method"], cell["pca"]) for cell in swept["cells"]]
    assert cells == [("eigenfaces", 3), ("eigenfaces", 5), ("liu-ica", 3), ("liu-ica", 5)]


def test_each_best_cells_command_gives_its_figures_from_any_folder(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "two  spaces")
    (tmp_path / "mine.toml").write_text('base = "fisherfaces"\nlight = "log"\n')
    # The pattern leaves two people out, so a command without it would give other rates.
    request = "sweep", "two  spaces", "--pattern", "(?P<subject>p00[0-7])/", "--seed", 3
    request += "--method", "mine.toml", "--method", "it's=havran-ica", "--vary", "keep=2,3"
    swept = answer(*request, "--protocol", "random:3x2", "--out", "report")
    page = html.unescape((tmp_path / "report/report.html").read_text("utf-8"))
    printed = re.findall("best cell alone: (.*?)</li>", page)
    monkeypatch.chdir(folder)
    for command, expected in zip(printed, swept["results"], strict=True):
        assert answer(*shlex.split(command)[1:])["results"] == [expected]


def test_the_command_keeps_the_manifest_the_protocol_file_and_the_detector(folder, tmp_path):
    rows = [f"{face.source},{face.subject}" for face in facespace.load_faces(folder)]
    (tmp_path / "a.csv").write_text("\n".join(["path,subject", *rows]))
    (tmp_path / "b.csv").write_text("\n".join(["path,subject", *rows[:20]]))
    roles = [f"{row},{'test' if place % 2 else 'train'}" for place, row in enumerate(rows[:16])]
    (protocol := tmp_path / "lists" / "p.csv").parent.mkdir()
    protocol.write_text("\n".join(["path,subject,role", *roles]))
    for how in {"detector": "haar"}, {"protocol": protocol}:
        swept = facespace.sweep(tmp_path / "b.csv", "eigenfaces", vary={"pca": "2,3"}, **how)
        words = shlex.split(swept.commands["eigenfaces"])
        assert all(str(value) in words for value in how.values())
        assert answer(*words[1:])["results"][0]["cmc"] == swept.evaluation.results[0].cmc.tolist()
    some = facespace.load_faces(folder)[:20]
    assert facespace.sweep(some, "eigenfaces", vary={"pca": 2}).commands == {"eigenfaces": None}
