import os
import signal

import numpy as np
import pytest
from synthetic import ONE_BANK, make_faces

import facespace
from facespace.progress import listening

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def faces():
    return facespace.Faces.from_images(*make_faces(14, 6))


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address=":0"
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("protocol", ["first:3", "random:3x2"])
def test_a_cluster_gives_the_same_scores(faces, client, protocol):
    def run():
        found = facespace.evaluate(
            faces, [ONE_BANK, "havran-ica"], protocol=protocol, controls=False
        )
        return [scored.test.scores for result in found.results for scored in result.per_split]

    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = tasks_run()
    with facespace.cluster(client.scheduler.address):
        remote = run()
    assert tasks_run() > before
    np.testing.assert_array_equal(remote, run())


def test_a_killed_worker_changes_no_cell(faces, client):
    def run():
        return facespace.sweep(faces, "havran-ica", vary={"pca": "4:20", "keep": "all"}).cells

    def kill_one_midway(items, label, total):
        for number, item in enumerate(items):
            if (label, number) == ("Sweeping", 3):
                os.kill(victims.pop(), signal.SIGTERM)
            yield item

    victims = list(client.run(os.getpid).values())
    with facespace.cluster(client.scheduler.address), listening(kill_one_midway):
        remote = run()
    assert len(victims) == 1 and remote == run()


def test_a_cluster_without_workers_is_refused(monkeypatch):
    monkeypatch.setattr("facespace.parallel._WORKER_SECONDS", 0.2)
    with (
        distributed.LocalCluster(host="127.0.0.1", n_workers=0, dashboard_address=":0") as empty,
        pytest.raises(facespace.FacespaceError, match="has no workers"),
        facespace.cluster(empty.scheduler_address),
    ):
        pass
