"""A real cluster of two worker processes on the loopback interface."""

import os
import sys
import time

import cloudpickle
import numpy as np
import pytest

import bayestrust as bt
from bayestrust.cli import main
from bayestrust.core.parallel import map_tasks
from bayestrust.core.tasks import checkpoint

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    import dask

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=100,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def draw(seed, weights):
    return float(np.random.default_rng(seed).random(len(weights)) @ weights)


def nested(seed, weights):
    return sum(map_tasks(draw, range(seed, seed + 3), shared=(weights,)))


class Traveller:
    """Leaves a line in a file whenever a process unpickles it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        self.__dict__.update(state)
        with self.log.open("a") as file:
            print(os.getpid(), file=file)


def test_results_equal_those_of_one_machine(client):
    weights = np.arange(1000.0)
    expected = list(map_tasks(nested, range(40), shared=(weights,), n_jobs=1))
    with bt.cluster(client.scheduler.address):
        assert list(map_tasks(nested, range(40), shared=(weights,))) == expected


def test_a_command_prints_the_same_with_a_scheduler(client, tmp_path, capsys):
    data = bt.datasets.simulate(seed=0, users=40)
    data.ratings.to_csv(tmp_path / "r.csv")
    data.trust.to_csv(tmp_path / "t.csv")
    command = ["trust", f"{tmp_path}/r.csv", "--trust", f"{tmp_path}/t.csv", "--format", "csv"]
    assert main(command) == 0
    expected = capsys.readouterr().out
    with distributed.get_task_stream(client) as stream:
        assert main([*command, "--scheduler", client.scheduler.address]) == 0
    assert capsys.readouterr().out == expected and len(stream.data) > 1


def test_shared_inputs_reach_each_worker_once_and_are_then_freed(client, tmp_path):
    def process(task, traveller):
        time.sleep(0.005)
        return os.getpid()

    with bt.cluster(client):
        used = set(map_tasks(process, range(100), shared=(Traveller(tmp_path / "log"),)))
    assert len(used) == 2 and os.getpid() not in used
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == sorted(used)
    held = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not any("bayestrust" in name for names in held.values() for name in names)


def test_joblibs_own_way_to_choose_dask_works_too(client):
    from joblib import parallel_config

    with parallel_config(backend="dask", client=client):
        assert os.getpid() not in set(map_tasks(lambda _: os.getpid(), range(3)))


def test_an_error_comes_back_as_itself_and_stops_the_running_tasks(client, tmp_path):
    def task(number):
        if number:
            wait_until((tmp_path / "began").exists)
            raise bt.InputError("no such user")
        (tmp_path / "began").touch()
        try:
            wait_until(checkpoint)
        except BaseException:
            (tmp_path / "stopped").touch()
            raise

    with bt.cluster(client), pytest.raises(bt.InputError, match="no such user"):
        list(map_tasks(task, range(2)))
    assert wait_until((tmp_path / "stopped").exists)


def test_killing_a_worker_in_mid_run_loses_nothing(client, tmp_path):
    def task(seed, weights):
        if seed == 10 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os._exit(1)
        return draw(seed, weights)

    weights = np.arange(100_000.0)
    with bt.cluster(client):
        found = list(map_tasks(task, range(40), shared=(weights,)))
    assert (tmp_path / "killed").exists()
    assert found == list(map_tasks(draw, range(40), shared=(weights,)))


def test_a_task_that_kills_every_worker_is_an_error_and_not_a_hang(client):
    client.wait_for_workers(2)
    with bt.cluster(client), pytest.raises(bt.LimitError, match="memory"):
        list(map_tasks(lambda fatal: fatal and os._exit(1), [False, True]))


def test_workers_with_another_version_are_refused(client, monkeypatch):
    def version(name, here=os.getpid()):  # noqa: B008
        return "1.0" if os.getpid() == here else "0.9"

    client.wait_for_workers(2)
    monkeypatch.setattr("bayestrust.core.cluster.version", version)
    with pytest.raises(bt.InputError, match=r"has bayestrust 0\.9"), bt.cluster(client):
        pass


def test_what_is_no_scheduler_is_refused():
    with pytest.raises(bt.InputError, match="address or a Client"), bt.cluster(4):
        pass
