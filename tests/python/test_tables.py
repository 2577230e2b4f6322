import numpy as np
import pyarrow as pa
import pytest
from clicks import assert_alike, in_batches, make_job, make_rows, state_of
from conftest import run_python

import shoal

ROWS = make_rows(96)
ENDS = [-(2**63), -1, 0, 2**63 - 1]


def rows_for(count):
    return np.arange(count * 6, dtype=np.float32).reshape(count, 6) / 4


@pytest.mark.parametrize("keys", [{}, {"precision": "bf16"}, {"cache_rows": 256}, {"admit_count": 3}])
def test_what_is_written_is_read_and_saved(tmp_path, device, keys):
    model = shoal.Model(make_job(**keys), device=device)
    model.fit(in_batches(ROWS, 16))
    table = model.tables["ids"]
    waiting_or_known = [user * 2**40 - 5 for user in range(4, 24)]
    ids = [*ENDS, "item 3", "new", *waiting_or_known]
    counts, size = table.counts(ids), table.size()
    assert not table.read(ids)[counts < 0].any()
    table.write(ids, rows_for(len(ids)))
    assert table.size() == size + (counts < 0).sum() == len(table.ids())
    assert table.counts(ids).tolist() == np.maximum(counts, 0).tolist()
    np.testing.assert_array_equal(table.read(ids), rows_for(len(ids)))
    assert shoal.inspect(model.save(tmp_path), verify=True)["step"] == 6
    loaded = shoal.Model.load(tmp_path, device=device)
    assert loaded.fit(in_batches(ROWS, 16)) == model.fit(in_batches(ROWS, 16))
    assert_alike(state_of(loaded), state_of(model))


def test_writing_a_row_back_keeps_its_optimizer_state(device):
    touched, plain = shoal.Model(make_job(), device=device), shoal.Model(make_job(), device=device)
    for batch in in_batches(ROWS, 16):
        assert touched.step(batch) == plain.step(batch)
        table = touched.tables["ids"]
        table.write(table.ids(), table.read(table.ids()))


def test_ids_are_spelt_as_in_files():
    table = shoal.Model(make_job(), device="cpu").tables["ids"]
    table.write(["7", "007", 2**64 - 1, 7], rows_for(4))
    assert table.size() == 3
    for ids in (
        [7],
        np.array([7], np.uint8),
        np.array(["7"]),
        np.array([7, 0])[::2],
        [np.int64(7)],
        pa.array(["7"]),
        range(7, 8),
    ):
        assert table.read(ids).tolist() == rows_for(4)[3:].tolist()
    assert table.read(np.array([2**64 - 1], np.uint64)).tolist() == rows_for(4)[2:3].tolist()
    assert table.read([]).shape == (0, 6)


def test_tensors_cross_on_their_device(device):
    torch = pytest.importorskip("torch")
    table = shoal.Model(make_job(), device=device).tables["ids"]
    ids = torch.arange(1000, device=device)
    rows = torch.rand(6, 1000, device=device, requires_grad=True).T
    table.write(ids, rows)
    assert torch.equal(table.read(ids), rows)
    assert torch.equal(table.read(ids.cpu().int()), rows.cpu())
    if device == "cuda":
        with pytest.raises(shoal.InputError, match="ids: expected an array on cpu, found one on cuda:0"):
            shoal.Model(make_job(), device="cpu").tables["ids"].read(ids)
        with pytest.raises(shoal.InputError, match="on a GPU"):
            shoal.Model(make_job(), device=device).step({"label": ids})


class OnAnotherDevice:
    shape = (2,)

    def __dlpack__(self, **_):
        raise AssertionError

    def __dlpack_device__(self):
        return (10, 0)


@pytest.mark.parametrize(
    ("ids", "rows", "error", "message"),
    [
        (np.zeros(2), rows_for(2), TypeError, "ids: expected int64, found float64"),
        ([1.5, 2], rows_for(2), TypeError, "ids: expected int64"),
        ([True, False], rows_for(2), TypeError, "ids: expected int64, found bool"),
        (None, rows_for(2), TypeError, "ids: expected an array"),
        ("12", rows_for(2), TypeError, "ids: expected an array"),
        (["", "a"], rows_for(2), shoal.InputError, "empty text"),
        ([[1], [2]], rows_for(2), shoal.InputError, r"ids: expected the shape \[any\], found \[2, 1\]"),
        (OnAnotherDevice(), rows_for(2), shoal.InputError, "ids: .* device type 10"),
        ([1, 2], rows_for(3), shoal.InputError, r"rows: expected the shape \[2, 6\], found \[3, 6\]"),
        ([1, 2], rows_for(2).ravel(), shoal.InputError, "rows: expected the shape"),
        ([1, 2], rows_for(2).astype(float), TypeError, "rows: expected float32, found float64"),
        ([1, 2], [[0] * 6, [0]], TypeError, "rows"),
        ([1, 2], [[0] * 6, [np.nan] * 6], shoal.InputError, "the row for id 2 is not finite"),
    ],
)
def test_wrong_arrays_are_refused(device, ids, rows, error, message):
    table = shoal.Model(make_job(), device=device).tables["ids"]
    with pytest.raises(error, match=message):
        table.write(ids, rows)
    assert table.size() == 0


ON_RANKS = """
    import sys, numpy as np, shoal
    from clicks import make_job
    table = shoal.Model(make_job(sharding=sys.argv[1]), device=sys.argv[2]).tables["ids"]
    rank, size = shoal.rank(), shoal.size()
    ids_of = lambda rank: np.arange(-9, 4 * rank) * (2**59 + 1) if rank != 1 else np.zeros(0, int)
    rows_of = lambda rank: np.float32(np.add.outer(ids_of(rank) % 1000, np.arange(6) + 1000 * rank))
    table.write(ids_of(rank), rows_of(rank))
    wanted = {int(id): row.tolist() for each in range(size) for id, row in zip(ids_of(each), rows_of(each))}
    assert table.ids().tolist() == sorted(wanted) and table.size() == len(wanted)
    asked = [*list(wanted)[rank::2] * 2, 5] if rank != 2 else []
    assert table.read(asked).tolist() == [wanted.get(id, [0] * 6) for id in asked]
"""


@pytest.mark.parametrize(
    ("ranks", "sharding"), [(1, "modulo"), (2, "modulo"), (3, "replicated"), (4, "hashed")]
)
def test_any_rank_reaches_any_row(device, ranks, sharding):
    run_python(ON_RANKS, sharding, device, ranks=ranks)
