import copy
import itertools
import multiprocessing
import pickle
import time

import numpy as np
import pytest
import torch
from models import options

import poptorch
from ipusim import pace
from poptorch import DataLoader, DataLoaderMode


def contents(loader):
    return [batch.tolist() for batch in loader]


@pytest.mark.parametrize("mode", DataLoaderMode)
def test_batches_are_combined_and_the_short_one_dropped(mode):
    loader = DataLoader(options(2, 3, 2), range(60), batch_size=2, mode=mode, num_workers=40 * (mode == 1))
    assert isinstance(loader, torch.utils.data.DataLoader)
    assert (loader.combinedBatchSize, len(loader)) == (24, 2)
    assert loader._combined_batch_size == 24
    assert contents(loader) == contents(loader) == [list(range(24)), list(range(24, 48))]
    loader.terminate()
    assert not multiprocessing.active_children()


def test_drop_last_can_be_turned_off():
    assert contents(DataLoader(options(2), range(3), drop_last=False)) == [[0, 1], [2]]


def test_an_empty_loader_says_why(capsys):
    assert len(DataLoader(options(8), range(10), batch_size=2)) == 0
    assert "has 10 samples, but a batch needs micro-batch 2" in capsys.readouterr().err


def test_async_batches_share_buffers():
    loader = DataLoader(options(), range(3), mode=DataLoaderMode.Async, async_options={"buffer_size": 2})
    assert [batch.item() for batch in list(loader)] == [2, 1, 2]
    loader.terminate()


class Sharded(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(torch.utils.data.get_worker_info().id, 14, 2))


@pytest.mark.parametrize(
    ("mode", "samples"), [(DataLoaderMode.Async, 8), (DataLoaderMode.AsyncRebatched, 12)]
)
def test_rebatching_loses_fewer_samples_of_an_iterable_data_set(mode, samples):
    loader = DataLoader(options(2), Sharded(), batch_size=2, num_workers=2, mode=mode)
    batches = contents(loader)
    loader.terminate()
    assert {len(batch) for batch in batches} == {4}
    assert len(set(itertools.chain(*batches))) == samples


def test_a_batch_sampler_gives_micro_batches():
    assert contents(DataLoader(options(2), range(9), batch_sampler=[[8, 7], [0, 1], [2, 3]])) == [
        [8, 7, 0, 1]
    ]


def test_processes_get_disjoint_shares():
    shares = []
    for process in (0, 1):
        opts = options().randomSeed(1)
        opts.Distributed.configureProcessId(process, 2)
        shares += contents(DataLoader(opts, range(8), batch_size=4, shuffle=True))
    assert sorted(shares[0] + shares[1]) == list(range(8))


def test_an_unknown_async_option_is_refused():
    with pytest.raises(AssertionError, match="buffer_size"):
        DataLoader(options(), range(3), async_options={"buffers": 2})


@pytest.fixture
def deadline(monkeypatch, tmp_path):
    monkeypatch.setenv("IPUSIM_DEADLINE_FILE", str(tmp_path / "deadline"))
    return lambda when: (tmp_path / "deadline").write_text(str(when))


def warnings_of_an_epoch(steps, seconds_each):
    """The first step also compiles, for an hour."""
    epoch = pace.Epoch(steps, clock=itertools.count(3600, seconds_each).__next__)
    return [warning for _ in range(steps) if (warning := epoch.step_done())]


def test_one_warning_when_an_epoch_will_outlast_the_session(deadline):
    assert not warnings_of_an_epoch(100, 10)
    deadline(3600 + 1000)
    assert not warnings_of_an_epoch(100, 10)
    [warning] = warnings_of_an_epoch(1000, 10)
    assert "needs about 2.8 h, but the session ends in 16 min" in warning
    assert not warnings_of_an_epoch(1000, 10)


def test_the_loader_gives_the_warning_at_a_sessions_log_level(deadline, capsys):
    deadline(time.time())
    poptorch.setLogLevel("ERR")
    try:
        contents(DataLoader(options(), range(20)))
    finally:
        poptorch.setLogLevel("WARN")
    assert capsys.readouterr().err.count("the session ends in") == 1


class Shared(torch.utils.data.IterableDataset):
    """Two workers get seven samples each."""

    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return map(self.make, range(torch.utils.data.get_worker_info().id, 14, 2))


@pytest.mark.parametrize("drop_last", [True, False])
@pytest.mark.parametrize(
    ("make", "collate", "columns"),
    [
        (lambda n: (torch.tensor(n), str(n)), None, lambda batch: batch),
        (lambda n: {"a": str(n), "b": n}, None, lambda batch: batch.values()),
        (lambda n: np.full(2, n), np.stack, lambda batch: batch.T),
        (lambda n: torch.full((2,), n), list, lambda batch: torch.stack(batch).T),
    ],
)
def test_rebatching_keeps_whatever_is_not_a_tensor_with_its_sample(make, collate, columns, drop_last):
    mode = DataLoaderMode.AsyncRebatched
    loader = DataLoader(
        options(), Shared(make), 4, num_workers=2, mode=mode, collate_fn=collate, drop_last=drop_last
    )
    batches = [[list(map(int, column)) for column in columns(batch)] for batch in loader]
    loader.terminate()
    assert all(first == second for first, second in batches)
    assert [len(first) for first, _ in batches] == ([4, 4, 4] if drop_last else [4, 4, 4, 2])
    assert len({n for first, _ in batches for n in first}) == (12 if drop_last else 14)


def test_an_iterator_has_the_loaders_length():
    assert len(iter(DataLoader(options(2), range(9), batch_size=2))) == 2


def loaders_of_processes(count, samples, **arguments):
    for process in range(count):
        opts = options().randomSeed(1)
        opts.Distributed.configureProcessId(process, count)
        yield DataLoader(opts, range(samples), **arguments)


@pytest.mark.parametrize("workers", [0, 1])
def test_shuffling_deals_the_whole_data_set_afresh_each_epoch(workers):
    loaders = list(loaders_of_processes(2, 20, batch_size=10, shuffle=True, num_workers=workers))
    epochs = [[set(*contents(loader)) for loader in loaders] for _ in range(3)]
    for loader in loaders:
        loader.terminate()
    assert all(first | second == set(range(20)) for first, second in epochs)
    assert epochs[0] != epochs[1] != epochs[2]


@pytest.mark.parametrize(
    ("drop_last", "shares"), [(True, [[0, 1], [2, 3], [4, 5]]), (False, [[0, 1, 2], [3, 4], [5, 6]])]
)
def test_samples_that_are_left_over_are_dealt_unless_the_last_are_dropped(drop_last, shares):
    loaders = loaders_of_processes(3, 7, drop_last=drop_last)
    assert [[batch.item() for batch in loader] for loader in loaders] == shares


def test_the_accessor_gives_any_iterable_again_and_again_in_shared_buffers():
    items = [{"x": torch.tensor([n])} for n in range(3)]
    accessor = poptorch.AsynchronousDataAccessor(items, buffer_size=2)
    assert len(accessor) == 3
    assert [item["x"].item() for item in accessor] == [0, 1, 2]
    assert [item["x"].item() for item in list(accessor)] == [2, 1, 2]
    assert items[0]["x"] == 0


@pytest.mark.parametrize(("drop_last", "expected"), [(True, [[0, 1]]), (False, [[0, 1], [2]])])
def test_the_accessor_rebatches_and_ends_the_workers(drop_last, expected):
    loader = DataLoader(options(), range(3), drop_last=drop_last, num_workers=1)
    accessor = poptorch.AsynchronousDataAccessor(loader, rebatched_size=2)
    assert (contents(accessor), len(accessor)) == (expected, len(expected))
    accessor.terminate()
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("mode", DataLoaderMode)
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_of_a_used_loader_has_workers_of_its_own(mode, duplicate):
    loader = DataLoader(options(2), list(range(6)), num_workers=1, mode=mode)
    next(iter(loader))
    pairs = [(a.tolist(), b.tolist()) for a, b in zip(loader, duplicate(loader))]
    assert pairs == [([n, n + 1],) * 2 for n in (0, 2, 4)]
