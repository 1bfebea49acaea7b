"""Arrivals as soon as they are sure, and their way to a webhook."""

import itertools
import json
import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import numpy as np
import pytest
from heads import write_video
from receiver import SECRET, Receiver
from serving import ADA, BOB, EVE, bearer, client_of, run, send, served

from facespace import Video, Webhook, webhook
from facespace.decision.rule import Rule
from facespace.errors import RequestError
from facespace.events import Event

BLANK = 0 * ADA[0]


def told(gallery, frames):
    """Each event's kind, name and time, and the visits."""
    events = []
    visits = list(gallery.watch(frames, on_event=events.append))
    return [(event.event, event.name, round(event.time, 1)) for event in events], visits


def arrival(name="Ada", **ago):
    return Event("arrived", name, datetime.now(UTC) - timedelta(**ago), "Door")


def test_an_arrival_is_told_at_its_first_frame_and_once(with_ada):
    events = []

    def frames():
        yield from [ADA[3]] * 8  # a few frames are searched ahead
        yield from itertools.takewhile(lambda _: not events, [ADA[4]] * 1000)
        yield from [BLANK] * 5 + [ADA[5]]

    (visit,) = with_ada.watch(frames(), on_event=events.append)
    assert [vars(event) for event in events] == [
        {"event": kind, "name": "Ada", "time": when, "source": "The frames", "live": None}
        for kind, when in (("arrived", 0), ("left", visit.end))
    ]
    assert visit.frames < 1000 and visit.box == (0, 0, 46, 56)


def test_a_stranger_arrives_as_unknown_and_a_late_name_follows(with_ada):
    assert told(with_ada, [EVE[0]] * 3)[0] == [("arrived", None, 0.4), ("left", None, 0.4)]
    assert told(with_ada, [EVE[0]] * 20)[0] == [("arrived", None, 2), ("left", None, 3.8)]

    def enrolled_meanwhile():
        yield from [BOB[3]] * 30
        with_ada.enroll("Bob", BOB[:4])
        yield from [BOB[3]] * 30

    events, (visit,) = told(with_ada, enrolled_meanwhile())
    assert [event[:2] for event in events] == [
        ("arrived", None),
        ("arrived", "Bob"),
        ("left", "Bob"),
    ]
    assert (visit.name, visit.frames) == ("Bob", 60)


def test_all_the_looks_at_a_stranger_share_one_fpir(with_ada, monkeypatch):
    identify, shares = Rule.identify, []

    def counted(rule, probes, templates, photos, *rivals):
        shares.append(3 / photos)
        return identify(rule, probes, templates, photos, *rivals)

    monkeypatch.setattr(Rule, "identify", counted)
    (visit,) = with_ada.watch(Video([EVE[0]] * 60, fps=1))
    assert visit.name is None and len(shares) == 61 and sum(shares) <= 1


def test_watch_prints_and_posts_events(with_ada, tmp_path):
    frames = [np.dstack([np.kron(face, np.ones((2, 2), np.uint8))] * 3) for face in ADA[3:]]
    film = write_video(tmp_path / "ada.avi", frames)
    with_ada.rename("Ada", name := '="Zoë"')
    with_ada.history.keep("1d")
    with Receiver() as receiver:
        words = "watch", with_ada.path, film, "--events"
        done = run(*words, "--webhook", receiver.url, FACESPACE_WEBHOOK_SECRET=SECRET)
        posts = [receiver.posts.get_nowait() for _ in range(2)]
        made = run("watch", with_ada.path, film, "--webhook", receiver.url)
    assert [json.loads(line) for line in done.stdout.splitlines()] == [p.event for p in posts]
    assert [(p.event["event"], p.event["name"], p.is_signed) for p in posts] == [
        ("arrived", name, True),
        ("left", name, True),
    ]
    assert SECRET not in done.output and "whsec_" in made.stderr and '"frames": 3' in made.stdout
    assert run(*words, "--csv").stdout.splitlines()[1].startswith("arrived,\"'=")
    assert not with_ada.history.events(), "a recording says nothing of who came today"


def test_serve_posts_its_verdicts(with_ada):
    till = bearer(with_ada, "program", "Till")
    with Receiver() as receiver:
        command = "serve", with_ada.path, "--webhook", receiver.url.replace("//", "//me:hunter2@")
        with (
            served(*command, FACESPACE_WEBHOOK_SECRET=SECRET) as (_, url, said),
            httpx2.Client(base_url=url, headers=till, trust_env=False) as client,
        ):
            for photo, kind in (ADA[4], "accepted"), (EVE[0], "rejected"):
                send(client, "verify", "Ada", photo)
                post = receiver.next()
                sent = datetime.fromisoformat(post.event.pop("time")).timestamp()
                assert post.event == {"event": kind, "name": "Ada", "source": "Till", "live": None}
                assert post.is_signed and int(post.headers["webhook-timestamp"]) == sent
    assert post.headers["authorization"] == "Basic bWU6aHVudGVyMg==" and "hunter2" not in said


def test_a_stalled_receiver_holds_up_no_verdict_and_gets_no_old_event(with_ada, monkeypatch):
    monkeypatch.setattr(webhook, "_ANSWER_SECONDS", 60)
    monkeypatch.setattr(webhook, "LIFE_SECONDS", 60)
    with Receiver() as receiver, Webhook(receiver.url, SECRET) as hook:
        receiver.is_flowing.clear()
        client = client_of(with_ada, webhook=hook)
        for _ in range(2):
            assert send(client, "verify", "Ada", ADA[4]).json()["accepted"]
        assert receiver.next() and hook.counts == {"delivered": 0, "dropped": 0}
        hook.post(arrival("Late", seconds=59.9))
        time.sleep(0.15)
        receiver.is_flowing.set()
    assert receiver.next().event["name"] == "Ada" and receiver.posts.empty()
    assert hook.counts == {"delivered": 2, "dropped": 1}


def test_a_post_is_tried_again_unchanged_and_only_while_that_can_help(monkeypatch, caplog):
    monkeypatch.setattr(webhook, "_FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(webhook, "_ANSWER_SECONDS", 0.3)
    with Receiver(500, 429, 204, 404, 307) as receiver, Webhook(receiver.url, SECRET) as hook:
        for name in "Ada", "Refused", "Redirected":
            hook.post(arrival(name))
        posts = [receiver.next() for _ in range(5)]
        assert [post.event["name"] for post in posts] == ["Ada"] * 3 + ["Refused", "Redirected"]
        assert posts[0].headers == posts[2].headers != posts[3].headers

        receiver.kill()
        hook.post(arrival("Old", seconds=webhook.LIFE_SECONDS - 0.2))
        hook.post(arrival("Fresh"))
        time.sleep(0.3)
        receiver.is_flowing.clear()
        receiver.start()
        assert [receiver.next().event["name"] for _ in range(2)] == ["Fresh", "Fresh"]
        receiver.is_flowing.set()
    assert hook.counts == {"delivered": 2, "dropped": 3}
    assert "status 404" in caplog.text and "secret-path" not in caplog.text


def test_the_manuals_receiver_takes_a_post_once_and_only_while_it_is_fresh(monkeypatch):
    page, names = (Path(__file__).parent.parent / "docs/events.md").read_text("utf-8"), {}
    exec(re.search(r"^```python\n(.*?)^```", page, re.S | re.M)[1], names)
    with Receiver() as receiver, Webhook(receiver.url, SECRET) as hook:
        hook.post(arrival())
        post = receiver.next()
    check, body, seen = names["is_fresh_and_ours"], json.dumps(post.event).encode(), set()
    assert not check(post.headers, body.replace(b"Ada", b"Eve"), SECRET, seen)
    assert [check(post.headers, body, SECRET, seen) for _ in range(2)] == [True, False]
    monkeypatch.setattr(time, "time", lambda: post.received + 20)
    assert not check(post.headers, body, SECRET, set())


def test_a_wrong_address_or_secret_is_refused_at_the_start():
    for url in "ftp://me:hunter2@127.0.0.1", "127.0.0.1/hook", "http://me:hunter2#@127.0.0.1/":
        with pytest.raises(RequestError, match="starts with http") as refused:
            Webhook(url)
        assert "hunter2" not in str(refused.value)
    with pytest.raises(RequestError, match="base64"):
        Webhook("http://127.0.0.1/", "whsec_!")
