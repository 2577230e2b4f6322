"""Rows with every kind of column, and a job for them."""

import numpy as np
import pyarrow as pa

import shoal


def make_rows(count, seed=1):
    random = np.random.default_rng(seed)
    user = random.integers(0, 30, count)
    item = random.integers(0, 20, count)
    price = random.normal(size=count).astype(np.float32)
    chance = 0.1 + 0.5 * (item % 2) + 0.3 * (price > 0)
    tags = [random.integers(0, 9, random.integers(0, 4)).tolist() for _ in range(count)]
    return pa.table(
        {
            "label": random.random(count) < chance,
            "user": pa.array(user * 2**40 - 5, mask=user == 3),
            "item": [f"item {number}" for number in item],
            "tags": pa.array(tags, pa.list_(pa.int32())),
            "price": price,
        }
    )


def in_batches(table, size):
    return [table.slice(first, size) for first in range(0, len(table), size)]


def make_job(**table_keys):
    job = shoal.Job(seed=3, data={"kind": "rows"}, optimizer={"type": "adam", "learning_rate": 0.02})
    job["train"] = {"batch_size": 16, "shuffle": False, "log_every": 1, "precision": "fp32"}
    label = job.column("label", "label")
    ids = [job.column("user", "id"), job.column("item", "id"), job.column("tags", "id_list")]
    price = job.column("price", "number", standardize=False)
    embedded = job.layer("embedding", *ids, table=job.table("ids", 6, **table_keys))
    hidden = job.layer("mlp", embedded, price, dims=[16, 16], dropout=0.1)
    job.layer("binary_cross_entropy", job.layer("linear", hidden, dim=1), label, name="click")
    return job


def state_of(model):
    table = model.tables["ids"]
    ids = table.ids()
    return model.parameters() | {"ids": ids, "rows": table.read(ids), "counts": table.counts(ids)}


def assert_alike(state, other, tolerance=0.0):
    assert sorted(state) == sorted(other)
    for name in state:
        if state[name].dtype == np.int64:
            np.testing.assert_array_equal(state[name], other[name], err_msg=name)
        else:
            np.testing.assert_allclose(state[name], other[name], rtol=0, atol=tolerance, err_msg=name)


def make_events(users=40, items=30):
    random = np.random.default_rng(2)
    starts = random.integers(0, items, users)
    return {
        "user": np.repeat(np.arange(users), 12),
        "item": ((starts[:, None] + np.arange(12)) % items).reshape(-1),
        "time": np.tile(1_000_000_000 + 60 * np.arange(12), users),
    }
