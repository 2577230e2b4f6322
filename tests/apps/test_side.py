"""Features that come from side files, for event logs and for rows."""

import json
from collections import Counter
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import HSTU, MINIMAL, RowRun, make_events, shoal, the_error, write_rows

# Items from 50 on, and users from 40 on, have no row.
MOVIES = {item: ([100 + genre for genre in range(item % 4)], 1950 + item) for item in range(50)}
AGES = {user: 18 + user for user in range(40)}

EVENT_FEATURES = """
[data.side.movies]
file = "movies.dat"
header = false
key = "1"
on = "item"
[data.side.people]
file = "people.parquet"
key = "user"
on = "user"
[data.columns]
genres = { type = "id_list", side = "movies", from = "4", separator = "|" }
year = { type = "number", side = "movies", from = "3", default = 1975, standardize = true }
age = { type = "bucket", side = "people", boundaries = [30, 40] }
taste = { type = "cross", of = ["age", "genres"] }
[tables.genre]
dim = 50
[tables.age]
dim = 50
[tables.taste]
dim = 50
[[layers]]
name = "dated"
type = "linear"
inputs = ["year"]
dim = 50
[[layers]]
name = "described"
type = "add"
inputs = ["items", "of_genres", "of_age", "of_taste", "dated"]
""" + "".join(
    f'[[layers]]\nname = "of_{field}"\ntype = "embedding"\ninputs = ["{field}"]\ntable = "{table}"\n'
    for field, table in [("genres", "genre"), ("age", "age"), ("taste", "taste")]
)


def write_movies(path, movies):
    lines = (f"{item}::Léon: {item}::{year}::{'|'.join(map(str, tags))}\n" for item, (tags, year) in movies)
    path.write_text("".join(lines), encoding="latin-1")


@pytest.fixture
def job(tmp_path):
    write_movies(tmp_path / "movies.dat", MOVIES.items())
    pq.write_table(pa.table({"age": list(AGES.values()), "User": list(AGES)}), tmp_path / "people.parquet")
    path = tmp_path / "job.toml"
    path.write_text(HSTU.read_text().replace('inputs = ["items"]', 'inputs = ["described"]') + EVENT_FEATURES)
    return path


def trained_events():
    """Each user's, but for the last, which is held out."""
    events = {}
    for user, item, _ in make_events():
        events.setdefault(user, []).append(item)
    return {user: items[:-1] for user, items in events.items() if len(items) > 2}


ONE_EPOCH = ["train.epochs=1", "data.ties=file_order"]


def test_each_token_gets_the_features_of_its_item_and_user(new_run, job):
    run = new_run()
    done = run.train(*ONE_EPOCH, job=job)
    tokens = [(user, item) for user, items in trained_events().items() for item in items[:-1]]
    genres = Counter(genre for _, item in tokens if item in MOVIES for genre in MOVIES[item][0])
    ages = Counter((AGES[user] >= 30) + (AGES[user] >= 40) if user in AGES else -1 for user, _ in tokens)
    assert run.by_id("counts", "genre") == genres
    assert run.by_id("counts", "age") == ages
    assert sum(run.by_id("counts", "taste").values()) == genres.total()
    assert "data.side.movies has no row for 10 of the 60 items" in done.stderr
    assert "data.side.people has no row for 5 of the 45 users" in done.stderr

    for ranks in (2, 3, 4):
        shared = new_run()
        shared.train(*ONE_EPOCH, job=job, ranks=ranks)
        np.testing.assert_allclose(shared.losses(), run.losses(), rtol=1e-4)
        assert shared.by_id("counts", "taste") == run.by_id("counts", "taste")


def test_features_of_the_next_item_leave_the_counts_of_items_alone(new_run, job):
    run = new_run()
    run.train(*ONE_EPOCH, "data.side.movies.on=next_item", job=job)
    targets = [item for items in trained_events().values() for item in items[1:] if item in MOVIES]
    assert run.by_id("counts", "genre") == Counter(genre for item in targets for genre in MOVIES[item][0])
    assert Counter(run.by_id("counts", "item")) == Counter(chain(*trained_events().values()))


def test_a_side_feature_cannot_join_the_items_that_are_ranked(new_run, job):
    done = new_run().train("layers.of_genres.table=item", "layers.items.table=genre", job=job, status=2)
    assert "a side feature needs a table of its own" in the_error(done)


def test_a_resume_needs_the_same_values_in_any_order(new_run, job):
    whole, halves = new_run(), new_run()
    whole.train("train.steps=2", job=job)
    halves.train("train.steps=1", job=job)
    write_movies(job.parent / "movies.dat", (MOVIES | {3: ([100], 1953)}).items())
    assert "data" in the_error(halves.resume("train.steps=2", job=job, status=2))
    write_movies(job.parent / "movies.dat", reversed(MOVIES.items()))
    halves.resume("train.steps=2", job=job)
    assert halves.losses() == whole.losses()

    # An item that no event has would shift the years, were they not standardised as in training.
    write_movies(job.parent / "movies.dat", (MOVIES | {999: ([], 100_000)}).items())
    assert json.loads(shoal("eval", whole.folder, "--device", "cpu").stdout) == whole.lines("test")[-1]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("1::a::1::x\n\n2::b::2::x\n1::c::3::x\n", "line 4 has the same key as {}, line 1"),
        ("1::a::1::x\n::b::2::x\n", "line 2: the key is empty"),
        ("1::a::1::x\n2::b::soon::x\n", "line 2, column 3 (year)"),
    ],
)
def test_a_bad_side_file_is_refused(new_run, job, lines, message):
    movies = job.parent / "movies.dat"
    movies.write_text(lines)
    assert message.format(movies) in the_error(new_run().train(job=job, status=2))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("data.side.people.key=name", "set data.side.people.key to"),
        ("data.side.movies.key=id", "with data.side.movies.header = false"),
        ("data.side.movies.on=movie", "data.side.movies.on"),
        ("data.columns.age.side=persons", "there is no table [data.side.persons]"),
        ("data.columns.age.side=movies", "no column comes from it"),
        ('data.columns.item={type="id", side="movies", from="2"}', "events have a field of this name"),
    ],
)
def test_a_job_that_misnames_a_side_is_refused(new_run, job, assignment, message):
    assert message in the_error(new_run().train(assignment, job=job, status=2))


ROW_FEATURES = """
[data.columns.shop]
type = "id"
from = ["brand", "shop"]
{side}
[data.columns.price]
type = "number"
log1p = true
default = 2
{side}
[data.columns.pair]
type = "cross"
of = ["id", "shop.2"]
[[layers]]
name = "joined"
type = "concat"
inputs = ["embedded", "price"]
"""


def test_rows_with_a_side_file_train_as_the_joined_rows_do(tmp_path):
    shops = {f"p{key}": (key % 3, key % 4 or "", f'"{key},5"') for key in range(20)}
    rows = [(row % 2, f"p{row % 23}" if row % 10 else "") for row in range(50)]
    model = (
        MINIMAL.read_text().replace('["embedded"]', '["joined"]').replace('["id"]', '["id", "shop", "pair"]')
    )

    joined = [(*row, *shops.get(row[1], ("", "", ""))) for row in rows]
    expected = RowRun(
        tmp_path / "joined", write_rows(tmp_path / "all.csv", joined, "label,id,brand,shop,price")
    )
    job = tmp_path / "job.toml"
    job.write_text(model + ROW_FEATURES.format(side=""))
    expected.train(job=job)

    write_rows(
        tmp_path / "shops.csv", [(key, *cells) for key, cells in shops.items()], "sku,brand,shop,price"
    )
    side = '[data.side.shops]\nfile = "shops.csv"\nkey = "sku"\non = "id"\n'
    job.write_text(model + ROW_FEATURES.format(side='side = "shops"') + side)
    data = write_rows(tmp_path / "clicks.csv", rows)
    for ranks in (1, 3):
        run = RowRun(tmp_path / f"run{ranks}", data)
        done = run.train(job=job, ranks=ranks)
        np.testing.assert_allclose(run.losses(), expected.losses(), rtol=1e-5)
        assert run.by_id("counts") == expected.by_id("counts")
        assert "data.side.shops has no row for 5 of the 50 rows" in done.stderr

    write_rows(tmp_path / "shops.csv", [("p1", 1, 1, 1)], "sku,brand,shop,price")
    assert "data" in the_error(run.resume("train.epochs=2", job=job, status=2))
