import copy
import json

import numpy as np
import pytest
from conftest import run_python

import shoal

torch = pytest.importorskip("torch")

from torch.utils.checkpoint import checkpoint  # noqa: E402

from shoal.torch import Embedding, EmbeddingCollection, Feature  # noqa: E402

SGD = {"type": "sgd", "learning_rate": 0.5}
IDS = 40


def twins(device, dim, pooling=None, optimizer=SGD, **keys):
    """Ours and PyTorch's, with the same rows."""
    torch.manual_seed(1)
    ours = Embedding("item", dim, pooling=pooling, optimizer=optimizer, device=device, **keys)
    weight = torch.randn(IDS, dim, device=device, requires_grad=True)
    ours.table.write(torch.arange(IDS), weight)
    return ours, weight


def assert_same_rows(ours, weight):
    torch.testing.assert_close(
        ours.table.read(torch.arange(IDS)), weight.detach().cpu(), atol=2e-5, rtol=1e-5
    )


def random_bags(device, bags):
    offsets = torch.cat([torch.zeros(1, dtype=torch.long), torch.randint(0, 5, (bags,)).cumsum(0)])
    return torch.randint(0, IDS, (int(offsets[-1]),)).to(device), offsets.to(device)


def plain_bags(weight, ids, offsets, pooling, weights=None):
    rows = weight[ids] if weights is None else weight[ids] * weights[:, None]
    bags = [rows[begin:end] for begin, end in zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True)]
    return torch.stack([bag.sum(0) / (max(len(bag), 1) if pooling == "mean" else 1) for bag in bags])


@pytest.mark.parametrize("dim", [1, 6, 16, 132])
@pytest.mark.parametrize(
    ("pooling", "weighted"), [(None, False), ("sum", False), ("sum", True), ("mean", True)]
)
@pytest.mark.parametrize("lookups", [1, 3])
def test_it_learns_as_a_dense_table_does(device, dim, pooling, weighted, lookups):
    ours, weight = twins(device, dim, pooling, {"type": "adagrad", "learning_rate": 0.1, "epsilon": 1e-3})
    optimizer = torch.optim.Adagrad([weight], lr=0.1, eps=1e-3)
    for _ in range(3):
        optimizer.zero_grad()
        for lookup in range(lookups):
            ids, offsets = random_bags(device, 7 + lookup)
            weights = torch.rand(len(ids), device=device) if weighted and lookup != 1 else None
            got = ours(ids, offsets, weights)
            wanted = plain_bags(weight, ids, offsets, pooling, weights) if pooling else weight[ids]
            torch.testing.assert_close(got, wanted, atol=2e-5, rtol=1e-5)
            factors = torch.randn_like(got)
            (wanted.sin() * factors).sum().backward()
            ids.zero_()  # The caller may reuse its tensors.
            (got.sin() * factors).sum().backward()
        ours.step()
        optimizer.step()
        assert_same_rows(ours, weight)


def test_the_gradient_is_the_finite_difference(device):
    ours, weight = twins(device, 3, "mean", {"type": "sgd", "learning_rate": 1})
    ids, offsets = random_bags(device, 6)
    rows, everyone = weight.detach(), torch.arange(IDS)

    def loss_at(moved):
        ours.table.write(everyone, moved)
        with torch.no_grad():
            return float(ours(ids, offsets).double().sin().sum())

    direction = torch.randn_like(rows)
    slope = (loss_at(rows + 1e-3 * direction) - loss_at(rows - 1e-3 * direction)) / 2e-3
    ours.table.write(everyone, rows)
    ours(ids, offsets).sin().sum().backward()
    ours.step()
    gradient = rows - ours.table.read(everyone.to(device))
    assert float((gradient * direction).sum()) == pytest.approx(slope, abs=5e-3)


class Jagged:
    """What TorchRec's JaggedTensor has."""

    def __init__(self, ids, offsets):
        self.values, self.offsets, self.weights_or_none = lambda: ids, lambda: offsets.int(), lambda: None


def test_features_share_tables(device):
    tables = {"item": {"dim": 8}, "user": {"dim": 5, "optimizer": {"learning_rate": 0.25}}}
    features = {"seen": Feature("item", "mean"), "target": Feature("item"), "who": Feature("user", "sum")}
    ours = EmbeddingCollection(tables, features | {"unused": Feature("item")}, optimizer=SGD, device=device)
    weights = {
        name: torch.randn(IDS, keys["dim"], device=device, requires_grad=True)
        for name, keys in tables.items()
    }
    for name, weight in weights.items():
        ours.tables[name].write(torch.arange(IDS), weight)
    seen, grid = random_bags(device, 4), torch.randint(0, IDS, (4, 2), device=device)
    rows = ours({"seen": Jagged(*seen), "target": grid.int(), "who": grid, "unused": grid, "other": None})
    ours.eval()({"seen": seen, "target": grid + 1, "who": grid + 1, "unused": grid})
    plain = {
        "seen": plain_bags(weights["item"], *seen, "mean"),
        "target": weights["item"][grid],
        "who": weights["user"][grid].sum(1),
    }
    for outputs in (rows, plain):
        scores = (outputs["seen"][:, None] * outputs["target"]).sum() + outputs["who"].relu_().square().sum()
        scores.backward()
    ours.step(scale=0.5)
    for name, rate in (("item", 0.25), ("user", 0.125)):
        wanted = (weights[name] - rate * weights[name].grad).detach()
        torch.testing.assert_close(ours.tables[name].read(torch.arange(IDS, device=device)), wanted)


def test_only_training_counts_and_each_lookup_counts_once(device):
    ours = Embedding("item", 4, admit_count=3, evict_after=1, evict_every=1, device=device)
    one, other = torch.tensor([-(2**63)], device=device), torch.tensor([7, 7, 7], device=device)
    with torch.no_grad():
        ours(one)
    ours.eval()(one)
    assert not ours.train()(one).any()
    assert not ours(one).any()
    ours.step()
    assert ours.table.size() == 0
    assert ours(one).all()
    ours(one)
    ours.step()
    assert ours.table.counts(one).tolist() == [4]
    for _ in range(2):
        ours(other)
        ours.step()
    assert ours.table.ids().tolist() == [7]
    assert (ours.steps, ours.metrics()["tables.item.evicted"]) == (4, 1)


def test_what_has_no_gradient_does_not_move(device):
    adamw = {"type": "adamw", "learning_rate": 0.1, "weight_decay": 0.1}
    ours, _ = twins(device, 4, "sum", adamw)
    ids = torch.arange(IDS, device=device).view(4, 10, 1)
    ours(ids.view(-1, 1)).sum().backward()
    ours.step()
    before = ours.table.read(ids.view(-1))
    ours(ids[0]).sum().backward()
    ours.zero_grad()
    ours(ids[1])
    assert not ours.requires_grad_(False)(ids[2]).requires_grad
    ours.requires_grad_()(ids[3]).sum().backward()
    assert ours.step()
    moved = (ours.table.read(ids.view(-1)) != before).any(1)
    assert moved.tolist() == [False] * 30 + [True] * 10


def test_overflows_are_dropped_and_the_rate_follows_its_factor(device):
    ours, weight = twins(device, 4)
    ids = torch.arange(IDS, device=device)
    (ours(ids) * float("inf")).sum().backward()
    assert not ours.step(skip_nonfinite=True)
    for factor in (0.25, 1):
        ours(ids).sum().backward()
        assert ours.step(rate_factor=factor, skip_nonfinite=True)
    assert not ours.step()
    assert_same_rows(ours, weight - 0.625)
    with pytest.raises(shoal.InputError, match="scale"):
        ours.step(scale=float("nan"))


def test_a_lookup_that_is_interrupted_leaves_the_one_before(device, monkeypatch):
    ours, weight = twins(device, 8)
    ours(torch.arange(IDS, device=device)).sum().backward()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(shoal.torch, "Lookup", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ours(torch.arange(100_000, device=device))
    ours.step()
    assert_same_rows(ours, weight - 0.5)


def test_uses_that_would_be_silently_wrong_are_refused(device, monkeypatch):
    ours, _ = twins(device, 4)
    ids, gradient = torch.arange(3, device=device), torch.ones(3, 4, device=device)
    with pytest.warns(UserWarning, match="not in a state_dict"):
        ours.state_dict()
    with pytest.raises(TypeError, match=r"use save\(\)"):
        copy.deepcopy(ours)
    if torch.__version__ >= "2":
        with pytest.raises(shoal.Error, match="cannot be recomputed"):
            checkpoint(lambda: ours(ids).sin(), use_reentrant=False).sum().backward()
    ours(ids).backward(gradient)
    gradient.zero_()
    with pytest.raises(shoal.Error, match="changed in place"):
        ours.step()
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    with pytest.raises(shoal.Error, match="mpirun"):
        ours(ids)


def test_a_loaded_table_goes_on_to_the_bit(tmp_path, device):
    def make():
        return Embedding("item", 8, pooling="sum", admit_count=2, optimizer={"type": "adam"}, device=device)

    def train(module):
        torch.manual_seed(module.steps)
        module(*random_bags(device, 9)).sin().sum().backward()
        module.step()

    first, second = make(), make()
    train(first)
    with pytest.warns(UserWarning, match="0: Shoal's tables are not in a state_dict"):
        torch.nn.Sequential(first).state_dict()
    first.save(tmp_path)
    table = second.table
    second.load(tmp_path)
    for module in (first, second):
        train(module)
    ids = first.table.ids()
    assert table.read(ids).tolist() == first.table.read(ids).tolist()
    second.save(tmp_path, keep=1)
    assert [path.name for path in (tmp_path / "checkpoints").glob("step-*")] == ["step-2"]
    with pytest.raises(shoal.InputError, match="no table 'user'"):
        Embedding("user", 8, device=device).load(tmp_path)


def test_wrong_tensors_are_refused(device):
    ours = Embedding("item", 4, pooling="sum", device=device)
    ids, offsets = torch.arange(6, device=device), torch.tensor([0, 2, 6], device=device)
    wrong_types = [
        (ids.float(), offsets),
        (ids, offsets.float()),
        (ids, offsets, ids),
        ([1], offsets),
        (None,),
    ]
    for arguments in wrong_types:
        with pytest.raises(TypeError, match=r"^item: "):
            ours(*arguments)
    wrong = [(ids,), (ids[None], offsets), (ids, offsets[:0]), (ids, offsets, ids[1:].float())]
    wrong += [(ids.to("meta"), offsets), (ids, offsets, ids.float().requires_grad_())]
    wrong += [
        (ids, offsets.new_tensor(each)) for each in ([0, 2], [1, 6], [0, 7, 6], [0, -1, 6], [0, 2**32 + 6])
    ]
    wrong += [(ids.cpu(), offsets)] * (device == "cuda")
    for arguments in wrong:
        with pytest.raises(shoal.InputError, match=r"^item: "):
            ours(*arguments)
    assert ours.table.size() == 0
    assert ours(ids[:0], offsets[:1]).shape == (0, 4)
    late = ours(ids, offsets)
    ours.step()
    with pytest.raises(shoal.Error, match="before the last step"):
        late.sum().backward()
    with pytest.raises(shoal.InputError, match=r"tables\.item\.admit_cont.*admit_count"):
        Embedding("item", 4, admit_cont=2)


def test_bf16_rows_on_a_side_stream_behind_a_cache(device):
    if device == "cpu":
        with pytest.raises(TypeError, match="on a GPU bfloat16"):
            twins(device, 8, dtype=torch.bfloat16)
        return
    ours, weight = twins(device, 8, dtype=torch.bfloat16, cache_rows=32)
    with torch.cuda.stream(torch.cuda.Stream()):
        for first in (0, 20):
            torch.cuda._sleep(10**7)
            ids = torch.arange(first, first + 10, device=device)
            rows = torch.cat([ours(ids), ours(ids + 10)])
            assert torch.equal(rows, weight[first : first + 20].bfloat16())
            rows.sum().backward()
            ours.step()
    assert_same_rows(ours, weight - 0.5)


ON_RANKS = """
    import json, sys, torch, shoal, shoal.torch
    device, rank, size = sys.argv[1], shoal.rank(), shoal.size()
    keys = {"admit_count": 2, "sharding": sys.argv[2], "optimizer": {"type": "sgd", "learning_rate": 0.1}}
    table = shoal.torch.Embedding("item", 6, pooling="mean", device=device, **keys)
    cuts = {1: [0, 12], 2: [0, 5, 12], 3: [0, 0, 11, 12], 4: [0, 3, 6, 6, 12]}[size]
    torch.manual_seed(1)
    for step in range(6):
        for _ in range(1 + step % 2):
            ids = torch.randint(-20, 20, (12, 3)) * (2**58 + 1)
            mine = ids[cuts[rank] : cuts[rank + 1]].to(table.device)
            (size * (table(mine) + 1).square().sum()).backward()
        assert rank > 0 or table.table.dim == 6
        table.step()
    ids = table.table.ids()
    state = [ids.tolist(), table.table.counts(ids).tolist(), table.table.read(ids).tolist()]
    if rank == 0:
        print(json.dumps(state))
"""


def test_any_ranks_give_the_result_of_one(device):
    *wanted, wanted_rows = json.loads(run_python(ON_RANKS, device, "modulo", ranks=1).stdout)
    for ranks, sharding in ((2, "hashed"), (3, "modulo"), (4, "replicated")):
        *got, rows = json.loads(run_python(ON_RANKS, device, sharding, ranks=ranks).stdout)
        assert got == wanted
        np.testing.assert_allclose(rows, wanted_rows, atol=1e-5)
