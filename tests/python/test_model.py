import datetime
import decimal
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clicks import assert_alike, in_batches, make_job, make_rows, state_of
from conftest import EXAMPLES, run_python

import shoal

ROWS = make_rows(200)


def test_batches_train_as_their_file_does(tmp_path, device):
    job = make_job(admit_count=2)
    line = shoal.train(job, tmp_path / "run", data=ROWS, test=ROWS, device=device)
    logged = [json.loads(text) for text in (tmp_path / "run" / "metrics.jsonl").read_text().splitlines()]
    model = shoal.Model(job, device=device)
    losses = [model.step(batch) for batch in in_batches(ROWS, 16)]
    assert losses == pytest.approx([each["loss"] for each in logged[:-1]], rel=1e-6)
    assert_alike(state_of(model), state_of(shoal.Model.load(tmp_path / "run", device=device)), 1e-6)
    assert model.evaluate(in_batches(ROWS, 64)) == pytest.approx(line, rel=1e-5)


def test_fit_is_many_steps_and_scores_are_those_of_the_export(tmp_path, device):
    batches = in_batches(ROWS, 4)
    one, many = shoal.Model(make_job(), device=device), shoal.Model(make_job(), device=device)
    assert many.fit(iter(batches)) == [one.step(batch) for batch in batches]
    assert many.steps == 50
    scores = many.predict(ROWS.drop_columns("label"))
    labels = ROWS["label"].to_numpy()
    assert -np.mean(np.log(np.where(labels, scores, 1 - scores))) == pytest.approx(
        many.evaluate(ROWS)["log_loss"], rel=1e-5
    )
    shoal.export(many.save(tmp_path / "run"), tmp_path / "model.h5")
    served = shoal.Predictor(tmp_path / "model.h5", device=device)
    np.testing.assert_allclose(served.score(ROWS), scores, atol=1e-5)
    np.testing.assert_allclose(
        shoal.predict(tmp_path / "model.h5", ROWS, device=device)["score"], scores, atol=1e-5
    )


def test_a_loaded_model_goes_on_to_the_bit(tmp_path, device):
    job = make_job(admit_count=2, evict_after=3, evict_every=2)
    job["data.columns.price.standardize"] = True
    batches = in_batches(ROWS, 16)
    model = shoal.Model(job, device=device)
    model.fit(batches[:5])
    model.save(tmp_path)
    loaded = shoal.Model.load(tmp_path, device=device)
    assert loaded.steps == 5
    assert loaded.fit(batches[5:]) == model.fit(batches[5:])
    assert_alike(state_of(loaded), state_of(model))


def test_the_first_batch_standardises():
    job = make_job()
    job["data.columns.price.standardize"] = True
    price = ROWS["price"].to_numpy()
    by_hand = ROWS.set_column(4, "price", pa.array((price - price[:50].mean()) / price[:50].std()))
    losses = shoal.Model(job, device="cpu").fit(in_batches(ROWS, 50))
    assert losses == pytest.approx(
        shoal.Model(make_job(), device="cpu").fit(in_batches(by_hand, 50)), rel=1e-5
    )


def test_a_constant_first_batch_needs_a_sample(tmp_path):
    job = make_job()
    job["data.columns.price.standardize"] = True
    flat = ROWS.slice(0, 4).to_pydict() | {"price": [0, None, 0, 0]}
    shoal.Model(job, device="cpu").save(tmp_path / "blank")
    with pytest.raises(shoal.InputError, match=r'column "price" has one value.*`sample`'):
        shoal.Model.load(tmp_path / "blank", device="cpu").step(flat)
    shoal.Model(job, sample=ROWS, device="cpu").save(tmp_path / "measured")
    job["train.steps"] = 0
    shoal.train(job, tmp_path / "read", data=ROWS, device="cpu")
    losses = {shoal.Model.load(tmp_path / name, device="cpu").step(flat) for name in ("measured", "read")}
    assert len(losses) == 1


def test_steps_within_a_fit_and_on_threads_keep_their_own_losses():
    batches = in_batches(ROWS, 4)[:40]
    wanted = shoal.Model(make_job(), device="cpu").fit(batches)
    model, inner = shoal.Model(make_job(), device="cpu"), []

    def every_other():
        for outer, other in zip(batches[::2], batches[1::2], strict=True):
            yield outer
            inner.append(model.step(other))

    assert (model.fit(every_other()), inner) == (wanted[::2], wanted[1::2])
    with ThreadPoolExecutor(3) as threads:
        assert np.isfinite(list(threads.map(model.step, batches * 5))).all()
    assert model.steps == 240


def test_views_dictionaries_and_unread_columns(tmp_path):
    words = pa.array(["a", "b", "c"], pa.string_view())
    categories = pa.DictionaryArray.from_arrays(pa.array([0, 2, None, 1], pa.uint32()), words)
    plain = {"label": [0, 1, 1, 0], "id": ["a", "c", None, "b"]}
    unread = {"mixed": [1, "a", 2, 3], "cube": np.zeros((4, 2, 2)), "complex": np.zeros(4, complex)}
    batches = [plain, plain | {"id": categories}, plain | unread]
    assert len({shoal.Model(EXAMPLES / "minimal.toml", device="cpu").step(batch) for batch in batches}) == 1
    lines = [
        shoal.train(EXAMPLES / "minimal.toml", tmp_path / str(number), data=batch, device="cpu")
        for number, batch in enumerate(batches[:2])
    ]
    assert lines[0] == lines[1]


def test_a_data_frame_is_its_table():
    pandas = pytest.importorskip("pandas")
    frame = ROWS.to_pandas().astype({"item": "category"})
    frame["user"] = pandas.array(ROWS["user"].to_pylist(), "Int64")
    frame.index = frame.index[::-1]
    assert shoal.Model(make_job(), device="cpu").step(frame) == shoal.Model(make_job(), device="cpu").step(
        ROWS
    )


def test_the_trainer_continues_from_a_save(tmp_path):
    model = shoal.Model(make_job(), device="cpu")
    model.fit(in_batches(ROWS, 16))
    model.save(tmp_path)
    later = make_rows(48, seed=2)
    assert shoal.train(make_job(), tmp_path, data=later, continue_run=True, device="cpu")["step"] == 16
    model.fit(in_batches(later, 16))
    assert_alike(state_of(shoal.Model.load(tmp_path, device="cpu")), state_of(model))


def test_a_save_buries_no_other_work(tmp_path):
    shoal.train(make_job(), tmp_path / "trained", data=ROWS, device="cpu")
    first = shoal.Model.load(tmp_path / "trained", device="cpu")
    with pytest.raises(shoal.InputError, match="written by `train`"):
        first.save(tmp_path / "trained")
    first.save(tmp_path / "own")
    second = shoal.Model.load(tmp_path / "own", device="cpu")
    second.tables["ids"].write([1], np.ones((1, 6), np.float32))
    second.save(tmp_path / "own")
    with pytest.raises(shoal.InputError, match="not one that these weights come from"):
        first.save(tmp_path / "own")
    assert shoal.Model.load(tmp_path / "own", device="cpu").tables["ids"].read([1]).tolist() == [[1] * 6]


def columns_of_every_type():
    day = datetime.datetime(2024, 3, 1, 12)
    entries = [[1, None, 3], None, [], [4], [None, 2, 2], [7, 8, 9]]
    return {
        "id": [
            pa.array([5, None, -7, 5, 2**62, 0]),
            pa.array([2**64 - 1, 3, 3, 2**63, 0, 1], pa.uint64()),
            pa.array([1, 2, 3, 1, 2, 3], pa.uint8()),
            pa.array([1.0, float("nan"), 3.0, None, 2.0, 1.0]),
            pa.array(["a", "", None, "007", "7", "é"]),
            pa.array(["x", "a", "b", None, "a", "b", "c"], pa.large_string())[1:],
            pa.array(["a", "b", None, "a", "b", "c"]).dictionary_encode(),
            pa.chunked_array([["a", "b"], [], ["c", None, "a", "b"]], pa.string()),
            pa.array([True, False, None, True, True, False]),
            pa.array([day.date() + datetime.timedelta(days) for days in range(6)]),
            pa.array([day + datetime.timedelta(seconds=seconds) for seconds in range(6)], pa.timestamp("ms")),
            pa.array([decimal.Decimal(text) for text in ["1.50", "0.00", "-2.25", "1.50", "3.00", "9.99"]]),
        ],
        "id_list": [
            pa.array(entries),
            pa.array([[0], *entries], pa.large_list(pa.int16()))[1:],
            pa.array([None if row is None else [entry and f"w{entry}" for entry in row] for row in entries]),
            pa.array([[row, row + 1] for row in range(6)], pa.list_(pa.int64(), 2)),
        ],
    }


@pytest.mark.parametrize(
    ("kind", "column"), [(kind, one) for kind, all in columns_of_every_type().items() for one in all]
)
def test_a_column_means_what_it_does_in_parquet(tmp_path, kind, column):
    job = shoal.Job.load(EXAMPLES / "minimal.toml", {"data.columns.id.type": kind, "train.shuffle": False})
    table = pa.table({"unread": [[[1]]] * 6, "label": [0, 1, 1, 0, 1, 0], "id": column})
    pq.write_table(table, tmp_path / "rows.parquet")
    shoal.train(job, tmp_path / "run", data=tmp_path / "rows.parquet", device="cpu")
    model = shoal.Model(job, device="cpu")
    model.step(table)
    mine, files = model.tables["id"], shoal.Model.load(tmp_path / "run", device="cpu").tables["id"]
    assert mine.ids().tolist() == files.ids().tolist() != []
    assert mine.read(mine.ids()).tolist() == files.read(mine.ids()).tolist()


def test_entries_of_lists_and_structs_keep_their_places(tmp_path):
    job = shoal.Job.load(EXAMPLES / "minimal.toml", {"data.columns.id.from": "outer.inner.3"})
    lists = [[1, None, 3], None, [4], [None, None, 5], [6, 7, None]] * 500
    model = shoal.Model(job, device="cpu")
    model.step({"label": np.zeros(2500), "outer": [{"inner": entries} for entries in lists]})
    assert model.tables["id"].ids().tolist() == [3, 5]
    assert model.tables["id"].counts([3, 5]).tolist() == [500, 500]


def test_numpy_in_any_layout_is_arrow():
    job = shoal.Job.load(EXAMPLES / "minimal.toml", {"data.columns.id.type": "id_list"})
    ids, labels = np.arange(24).reshape(8, 3) % 7, np.arange(8) % 2
    records = np.zeros(8, [("label", "u1"), ("id", ">i4", 3)])
    records["label"], records["id"] = labels, ids
    frozen = ids.copy()
    frozen.flags.writeable = False
    batches = [
        pa.record_batch({"label": labels, "id": ids.tolist()}),
        {"label": labels.astype(bool), "id": np.asfortranarray(ids)},
        {"label": labels.astype(np.float16), "id": frozen},
        {"label": labels.tolist(), "id": ids.astype(str)},
        {"label": np.repeat(labels, 2)[::2], "id": list(ids)},
        records,
    ]
    assert len({shoal.Model(job, device="cpu").step(batch) for batch in batches}) == 1


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"label": np.full(4, 2)}, shoal.InputError, 'the batch, row 1, column "label"'),
        ({"price": np.array([0, 1, np.inf, 3])}, shoal.InputError, 'row 3, column "price"'),
        ({"price": np.zeros((4, 2))}, shoal.InputError, 'row 1, column "price"'),
        ({"price": np.zeros((4, 2, 2))}, shoal.InputError, 'column "price"'),
        ({"price": np.zeros(3)}, shoal.InputError, '"price" has 3 rows, but "label" has 4'),
        ({"price": np.zeros(4, complex)}, shoal.InputError, 'column "price"'),
        ({"price": np.float32(1)}, shoal.InputError, 'column "price"'),
        ({"price": {1, 2, 3, 4}}, shoal.InputError, 'column "price"'),
        ({"price": "1234"}, shoal.InputError, 'column "price"'),
        ({"price": None}, shoal.InputError, 'column "price"'),
        ({"item": [b"a"] * 4}, shoal.InputError, 'column "item": its type is binary'),
        ({"item": [1, "a", 2, 3]}, shoal.InputError, 'column "item"'),
        ({"tags": [[[1]]] * 4}, shoal.InputError, 'column "tags": its type is list<list'),
    ],
)
def test_a_bad_batch_is_refused_and_changes_nothing(device, change, error, message):
    model = shoal.Model(make_job(), device=device)
    good = ROWS.slice(0, 4).to_pydict()
    with pytest.raises(error, match=message):
        model.step(good | change)
    assert (model.steps, model.tables["ids"].size()) == (0, 0)
    assert model.step(good) == shoal.Model(make_job(), device=device).step(good)


def test_other_refusals(tmp_path):
    model = shoal.Model(make_job(), device="cpu")
    for batch in (3, "rows.csv", np.zeros(4), [1, 2]):
        with pytest.raises(TypeError, match="expected a batch"):
            model.step(batch)
    with pytest.raises(shoal.InputError, match='found no column "price"'):
        model.step(ROWS.drop_columns("price"))
    with pytest.raises(shoal.InputError, match="no rows"):
        model.evaluate([])
    assert np.isnan(model.step(ROWS.slice(0, 0)))
    assert (model.steps, model.predict(None).shape) == (0, (0,))
    with pytest.raises(shoal.InputError, match="device"):
        shoal.Model(make_job(), device="tpu")
    with pytest.raises(shoal.InputError, match="event log"):
        shoal.Model(EXAMPLES / "movielens_hstu.toml")
    with pytest.raises(shoal.InputError, match="no checkpoint"):
        shoal.Model.load(tmp_path)


def test_a_step_that_fails_halfway_is_never_saved(tmp_path):
    model = shoal.Model(make_job(max_rows=5), device="cpu")
    with pytest.raises(shoal.Error, match="is full"):
        model.step(ROWS)
    for call in (lambda: model.step(ROWS), lambda: model.save(tmp_path), model.tables["ids"].size):
        with pytest.raises(shoal.Error, match="failed halfway"):
            call()


ON_RANKS = """
    import json, sys, numpy as np, shoal
    from clicks import *
    folder, device, overrides = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    job = make_job(admit_count=2)
    job.update({"data.columns.price.standardize": True, **overrides})
    model, rank, size = shoal.Model(job, device=device), shoal.rank(), shoal.size()
    cuts = {1: [0, 23], 2: [0, 12, 23], 3: [0, 0, 20, 23], 4: [0, 1, 1, 9, 23]}[size]
    batches = in_batches(make_rows(200), 23)
    mine = [batch.slice(cuts[rank], cuts[rank + 1] - cuts[rank]) for batch in batches]
    losses = model.fit(mine[:6] + batches[6:8] * (rank == size - 1))
    losses.append(model.step(batches[8] if rank == 0 else None))
    first = slice(cuts[rank], cuts[rank + 1])
    scores = np.full(23, np.nan)
    scores[first] = model.predict(mine[0])
    auc = model.evaluate(mine)["auc"]
    np.savez(f"{folder}/{rank}.npz", losses=losses, scores=scores, auc=auc, **state_of(model))
    model.save(f"{folder}/run")
"""


@pytest.mark.parametrize(
    ("ranks", "overrides"),
    [
        (1, {}),
        (2, {"tables.ids.sharding": "replicated"}),
        (3, {"train.micro_batches": 2}),
        (4, {"mesh.tensor": 2}),
        (4, {"mesh.pipeline": 2, "train.micro_batches": 3}),
    ],
)
def test_uneven_ranks_give_the_result_of_one(tmp_path, device, ranks, overrides):
    run_python(ON_RANKS, tmp_path, device, json.dumps(overrides), ranks=ranks)
    job = make_job(admit_count=2)
    job["data.columns.price.standardize"] = True
    model = shoal.Model(job, device=device)
    losses = model.fit(in_batches(ROWS, 23))
    scores = []
    for rank in range(ranks):
        theirs = dict(np.load(tmp_path / f"{rank}.npz"))
        assert theirs.pop("losses") == pytest.approx(losses, rel=1e-4)
        assert theirs.pop("auc") == pytest.approx(model.evaluate(ROWS)["auc"], abs=1e-3)
        scores.append(theirs.pop("scores"))
        assert_alike(theirs, state_of(model), 2e-4)
    np.testing.assert_allclose(np.nansum(scores, axis=0), model.predict(ROWS.slice(0, 23)), atol=1e-4)
    assert_alike(state_of(shoal.Model.load(tmp_path / "run", device=device)), theirs)
