"""What only a database server brings: outages, passwords, and calls that do not queue."""

import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from postgres import PASSWORD, free_port
from serving import ADA, BOB, EVE, TERMINAL, client_of, quick_model, refusal, send

from facespace import FacespaceError, Gallery
from facespace.cli import cli
from facespace.gallery import decisions


@pytest.fixture
def address(postgres):
    with Gallery.create(address := postgres.new_address(), quick_model()) as gallery:
        gallery.enroll("Ada", ADA[:3])
    return address


def test_an_outage_accepts_nobody_and_ends_by_itself(address, postgres, caplog):
    with Gallery.open(address) as gallery, client_of(gallery) as client:
        assert send(client, "enroll", "Bob", *BOB[:3]).is_success
        assert send(client, "identify", None, ADA[4]).json()["results"][0]["name"] == "Ada"
        postgres.stop()
        try:
            for response in (
                send(client, "verify", "Ada", ADA[4], headers=TERMINAL),
                send(client, "identify", None, ADA[4]),
                send(client, "enroll", "Eve", EVE[0]),
                client.get("/health"),
            ):
                assert refusal(response) == (503, "storage")
        finally:
            postgres.start()
        assert send(client, "verify", "Bob", BOB[4]).json()["accepted"]
        # A restart between two calls is not even noticed.
        postgres.stop()
        postgres.start()
        assert client.get("/health").is_success
    assert "PostgreSQL failed" in caplog.text and PASSWORD not in caplog.text


def test_a_reader_waits_for_no_writer_and_then_sees_what_it_wrote(address):
    with Gallery.open(address) as gallery, ThreadPoolExecutor(2) as pool:
        with gallery._cache.writing() as (records, _):
            records.add(["Bob"], ["digest"], 0 * BOB[0, 0, :1], quick_model().embed(BOB[0]))
            later = pool.submit(gallery.enroll, "Eve", EVE[:3])
            assert pool.submit(gallery.identify, BOB[0]).result(20)[0].name is None
            assert not later.done()
        later.result(20)
        assert [gallery.identify(photo)[0].name for photo in (BOB[0], EVE[4])] == ["Bob", "Eve"]


def test_somebody_who_is_removed_during_a_search_is_not_named(address, monkeypatch):
    nearest = decisions.nearest
    with Gallery.open(address) as gallery:

        def overtaken(*arguments):
            remover = threading.Thread(target=gallery.remove, args=["Ada"])
            remover.start()
            remover.join()
            return nearest(*arguments)

        monkeypatch.setattr(decisions, "nearest", overtaken)
        assert gallery.identify(ADA[4])[0].candidates == ()


def test_no_message_holds_a_password(address, postgres, tmp_path):
    nowhere = f"127.0.0.1:{free_port()}/faces"
    for wrong in (
        address.replace(PASSWORD, f"{PASSWORD}x"),
        postgres.new_address(),
        f"postgresql://door:{PASSWORD}@{nowhere}",
        f"postgresql://door:a {PASSWORD}@{nowhere}",
        f"postgres://door@{nowhere}?password={PASSWORD}",
        f"postgresql://door:a@{PASSWORD}@{nowhere}",
        f"postgresql://door:{PASSWORD}%zz@{nowhere}",
        f"postgresql://door:{PASSWORD}/x@{nowhere}",
    ):
        with pytest.raises(FacespaceError) as failure:
            Gallery.open(wrong)
        assert PASSWORD not in "".join(traceback.format_exception(failure.value)[-1:])
        assert failure.value.__cause__ is None
    for command in (
        ["inspect", address],
        ["calibrate", address, "--far", "0.05"],
        ["backup", address, str(tmp_path / "copy")],
        ["restore", str(tmp_path / "copy"), address],
        ["remove", address, "Ada", "--json"],
    ):
        done = CliRunner().invoke(cli, command)
        assert done.exit_code == 0 and PASSWORD not in done.output, done.output
    for command in ["list", "g", "Ada", address], ["evaluate", address]:
        done = CliRunner().invoke(cli, command)
        assert done.exit_code == 2 and PASSWORD not in done.output, done.output
