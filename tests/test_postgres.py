"""What only a database server brings: outages, passwords, and calls that do not queue."""

import os
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from click.testing import CliRunner
from examiner import sql
from postgres import PASSWORD, free_port, pgbouncer
from released import CLIENT, put_released
from serving import ADA, BOB, EVE, bearer, client_of, quick_model, refusal, send

from facespace import FacespaceError, Gallery
from facespace.cli import cli
from facespace.errors import DamagedError, StorageError
from facespace.gallery import decisions
from facespace.store import database
from facespace.store.postgres_client import connection_options
from facespace.store.timers import Timers


@pytest.fixture
def address(postgres):
    with Gallery.create(address := postgres.new_address(), quick_model()) as gallery:
        gallery.enroll("Ada", ADA[:3])
    return address


def test_an_outage_accepts_nobody_and_ends_by_itself(address, postgres, caplog):
    with Gallery.open(address) as gallery, client_of(gallery) as client:
        assert send(client, "enroll", "Bob", *BOB[:3]).is_success
        assert send(client, "identify", None, ADA[4]).json()["results"][0]["name"] == "Ada"
        program = bearer(gallery, "program")
        postgres.stop()
        try:
            for response in (
                send(client, "verify", "Ada", ADA[4], headers=program),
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
        f"postgresql://door:{PASSWORD}/x?user=y@{nowhere}",
        f"POSTGRESQL://door:{PASSWORD}@{nowhere}",
        f"host=127.0.0.1 port={free_port()} password={PASSWORD}",
        f"host=127.0.0.1 port={free_port()} password = 'a {PASSWORD}'",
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


def test_an_address_is_read_as_libpq_reads_it(address, postgres, monkeypatch):
    options = f"dbname=postgres options={psycopg.conninfo.conninfo_to_dict(address)['options']}"
    for form in (
        address.replace("postgresql", "POSTGRESQL"),
        f"{address}&application_name=door@hall",
        f"host=127.0.0.1 port={postgres.port} user=door password={PASSWORD} {options}",
    ):
        with Gallery.open(form) as gallery:
            assert len(gallery.people()) == 1
            assert gallery.path == form.replace(f":{PASSWORD}", "").replace(PASSWORD, "***")
    assert connection_options(address)["connect_timeout"] == "5"
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "30")
    assert connection_options(address)["connect_timeout"] == "30"
    assert connection_options(f"{address}&connect_timeout=9")["connect_timeout"] == "9"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_server_that_stands_still_is_given_up(address, postgres):
    with Gallery.open(f"{address}&connect_timeout=2") as gallery, ThreadPoolExecutor(2) as pool:
        with postgres.frozen():
            # One call finds an open connection, and the other must make one.
            calls = [pool.submit(gallery.verify, "Ada", ADA[4]) for _ in range(2)]
            failures = [call.exception(timeout=30) for call in calls]
        assert all(isinstance(failure, StorageError) for failure in failures)
        assert any("no answer for 2 seconds" in str(failure) for failure in failures)
        assert gallery.verify("Ada", ADA[4])


def test_a_writer_who_waits_for_its_turn_does_not_take_the_server_for_silent(address):
    with Gallery.open(f"{address}&connect_timeout=2") as gallery, ThreadPoolExecutor(1) as pool:
        with gallery._cache.writing():
            waiting = pool.submit(gallery.rename, "Ada", "Ada L.")
            with pytest.raises(TimeoutError):
                waiting.result(timeout=2.5)
        waiting.result(timeout=30)


@pytest.mark.skipif(not pgbouncer(), reason="PgBouncer is not installed")
def test_everything_works_behind_a_transaction_pooler_and_no_setting_leaks(postgres, tmp_path):
    direct = postgres.emptied_database()
    settings = "SELECT name, setting FROM pg_settings WHERE name ~ 'timeout|search_path|commit'"
    with postgres.pooler() as port:
        pooled = direct.replace(f":{postgres.port}/", f":{port}/")
        with Gallery.create(pooled, quick_model()) as one, Gallery.open(pooled) as other:
            for turn in range(8):
                for door in one, other:
                    door.enroll(f"Ada {turn}", ADA[:2])
                    assert door.verify(f"Ada {turn}", ADA[4]) and door.identify(ADA[4])[0]
                    with Timers.open(door.database, write=True) as timers:
                        timers.set({turn: 10})
                    door.remove(f"Ada {turn}")
            one.backup(tmp_path / "copy")
            Gallery.restore(tmp_path / "copy", pooled)
            assert Gallery.encrypt(pooled, tmp_path / "key")
            assert sql(pooled, settings) == sql(direct, settings)
            assert sql(pooled, "SELECT name FROM pg_prepared_statements") == []


def test_a_gallery_and_its_lock_are_in_the_first_schema_alone(address, postgres, monkeypatch):
    schema = address.rpartition("%3D")[2]
    before_it, after_it = f"{postgres.new_address()},{schema}", f"{address},public"
    with pytest.raises(StorageError, match="holds no gallery in its first schema"):
        Gallery.open(before_it)
    with pytest.raises(StorageError, match="no schema of its search path exists"):
        Gallery.open(f"{address}_mistyped")
    monkeypatch.setattr(database, "PATIENCE", 0.2)
    with (
        Gallery.create(before_it, quick_model()) as new,
        Gallery.open(after_it) as same,
        Gallery.open(address) as gallery,
        gallery._cache.writing(),
    ):
        new.enroll("Bob", BOB[0])
        assert [len(each.photos(name)) for each, name in ((new, "Bob"), (same, "Ada"))] == [1, 3]
        with pytest.raises(StorageError, match="locked"):
            same.enroll("Bob", BOB[0])


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TABLE facespace_photos",
        "DROP TABLE facespace_state",
        "DROP TABLE facespace_format",
        "DELETE FROM facespace_format",
        "DELETE FROM facespace_state",
        "ALTER TABLE facespace_people DROP content",
    ],
)
def test_a_lost_table_is_damage_and_a_restore_mends_it(address, tmp_path, damage):
    with Gallery.open(address) as gallery:
        gallery.backup(tmp_path / "copy")
        sql(address, damage)
        with pytest.raises(DamagedError, match="facespace restore"):
            gallery.verify("Ada", ADA[4])
        assert Gallery.restore(tmp_path / "copy", address).people == 1
        assert gallery.verify("Ada", ADA[4])


def test_an_old_gallery_is_read_by_a_role_that_may_not_change_it(postgres, tmp_path):
    put_released(address := postgres.new_address(), 2)
    sql(address, f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    with Gallery.open(address.replace("door:", "reader:")) as gallery:
        assert gallery.identify(CLIENT)[0].candidates[0].name == "first"
        assert gallery.backup(tmp_path / "copy").photos == 3
        with pytest.raises(StorageError, match="PostgreSQL failed"):
            gallery.remove("first")
        assert gallery.summary()["format"] == 2
