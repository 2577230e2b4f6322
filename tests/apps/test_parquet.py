"""Parquet files give the rows and the events that the same table gives as text."""

import csv
import datetime
import json
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import RowRun, make_events, the_error

COUNT = 2500  # More than the decoder takes at a time.
START = datetime.datetime(2024, 1, 31, 15, 30)

MODEL = """
[tables.id]
dim = 2
[[layers]]
name = "embedded"
type = "embedding"
inputs = {ids}
table = "id"
[[layers]]
name = "joined"
type = "concat"
inputs = ["embedded", "numbers"]
[[layers]]
name = "logit"
type = "linear"
inputs = ["joined"]
dim = 1
[[layers]]
name = "loss"
type = "binary_cross_entropy"
inputs = ["logit", "label"]
"""


def column(kind, make, nulls=0.2):
    generator = random.Random(str(kind))
    values = [None if generator.random() < nulls else make(generator.randrange(40)) for _ in range(COUNT)]
    return pa.array(values, kind)


NUMBERS = {
    "int8": column(pa.int8(), lambda n: n - 20),
    "uint32": column(pa.uint32(), lambda n: 2**32 - 1 - n),
    "uint64": column(pa.uint64(), lambda n: 2**63 + (n - 20) * 2**50),
    "float": column(pa.float32(), lambda n: n / 4),
    "double": column(pa.float64(), lambda n: n / 2 if n else float("nan")),
    "flag": column(pa.bool_(), lambda n: n % 2 == 0),
    "price": column(pa.decimal128(7, 2), lambda n: Decimal(n - 20) / 100),
    "huge": column(pa.decimal128(30, 0), lambda n: Decimal(10**n if n < 30 else -n)),
    "digits": column(pa.large_string(), lambda n: str(n) if n else ""),
}
IDS = NUMBERS | {
    "int64": column(pa.int64(), lambda n: -(2**63) + n),
    "word": column(pa.string(), lambda n: f"é,{n}"),
    "category": column(pa.string(), lambda n: f"c{n % 3}").dictionary_encode(),
    "bytes": column(pa.binary(), lambda n: bytes([255, n])),
    "fixed": column(pa.binary(3), lambda n: b"k%02d" % n),
    "uuid": column(pa.binary(16), lambda n: uuid.UUID(int=n << 70).bytes).cast(pa.uuid()),
    "day": column(pa.date32(), lambda n: datetime.date(1969, 12, 1) + datetime.timedelta(n)),
    "moment": column(pa.timestamp("us"), lambda n: START.replace(year=1950 + n)),
}
SCALARS = IDS | {
    "label": column(pa.bool_(), lambda n: n < 10, nulls=0),
    "time": column(pa.timestamp("ms", "UTC"), lambda n: START + datetime.timedelta(seconds=n), nulls=0),
}


def as_text(value):
    if isinstance(value, bytes):
        return value.hex() if value[0] == 255 else value.decode()
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None or value != value else str(value)


def write_csv(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(as_text, row) for row in zip(*columns.values(), strict=True))
    return path


def write_parquet(path, columns, **options):
    pq.write_table(pa.table(columns), path, **options)
    return path


def outcome(data, columns, ids, *assignments):
    """All that a short run on the data makes of them."""
    job = data.parent / f"{data.suffix}.toml"
    head = '[data]\nkind = "rows"\n[data.columns]\nlabel = { type = "label" }\n'
    job.write_text(head + columns + MODEL.format(ids=json.dumps(ids)))
    run = RowRun(data.parent / f"run{data.suffix}", data)
    run.train("train.batch_size=900", "train.shuffle=false", *assignments, job=job)
    return run.losses(), run.by_id("counts"), run.by_id("weights"), run.by_id("last_seen")


SCALAR_COLUMNS = f"""
ids = {{ type = "id", from = {json.dumps(list(IDS))} }}
numbers = {{ type = "number", from = {json.dumps(list(NUMBERS))}, log1p = true, default = -1 }}
time = {{ type = "time" }}
"""


@pytest.fixture(scope="module")
def from_text(tmp_path_factory):
    columns = {name: values.to_pylist() for name, values in SCALARS.items()}
    return outcome(write_csv(tmp_path_factory.mktemp("text") / "a.csv", columns), SCALAR_COLUMNS, ["ids"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False, "data_page_version": "2.0", "compression": "zstd", "row_group_size": 1100},
        {"dictionary_pagesize_limit": 20, "data_page_size": 50, "write_batch_size": 7, "compression": "gzip"},
        {"use_deprecated_int96_timestamps": True, "store_decimal_as_integer": True},
    ],
    ids=["usual", "plain", "dictionary_overflows", "as_spark_writes"],
)
def test_every_type_reads_as_its_text(tmp_path, from_text, options):
    data = write_parquet(tmp_path / "a.parquet", SCALARS, **options)
    assert outcome(data, SCALAR_COLUMNS, ["ids"]) == from_text


def test_files_may_order_and_spell_their_columns_differently(tmp_path, from_text):
    table = pa.table(SCALARS)
    pq.write_table(table[:700], tmp_path / "1.part")
    pq.write_table(table[:0], tmp_path / "2.part")
    rest = table[700:].select(table.column_names[::-1])
    pq.write_table(rest.rename_columns([name.upper() for name in rest.column_names]), tmp_path / "3.part")
    assert outcome(tmp_path / "*.part", SCALAR_COLUMNS, ["ids"]) == from_text


def test_lists_maps_and_structs_read_as_their_text(tmp_path):
    seen = column(pa.list_(pa.int64()), lambda n: [None, *range(n), None] if n % 3 else [])
    tags = column(pa.map_(pa.string(), pa.float32()), lambda n: [(f"t{i}", i / 2) for i in range(n % 4)])
    vector = column(pa.list_(pa.float16()), lambda n: [n / 4, None if n % 2 else 1.0, -2.0][: n % 5])
    user = column(pa.struct({"id": pa.list_(pa.string())}), lambda n: {"id": [f"u{n}"][: n % 3]})
    nested = {
        "label": column(pa.list_(pa.float64()), lambda n: [n % 2], nulls=0),
        "unused": column(pa.list_(pa.list_(pa.int8())), lambda n: [[n]]),
        "genres": column(pa.string(), lambda n: "a|b|7"[: n % 6]),
    } | {"seen": seen, "tags": tags, "v": vector, "user": user}
    flat = {
        "label": [label for (label,) in nested["label"].to_pylist()],
        "genres": nested["genres"].to_pylist(),
        "seen": ["|".join(map(as_text, row or [])) for row in seen.to_pylist()],
        "tags.key": ["|".join(f"{tag}:{weight}" for tag, weight in row or []) for row in tags.to_pylist()],
        "user.id": ["".join(row["id"]) if row else "" for row in user.to_pylist()],
    } | {f"v.{i + 1}": [[*(row or []), None, None, None][i] for row in vector.to_pylist()] for i in range(3)}
    both = """
        genres = { type = "id_list", separator = "|" }
        user = { type = "id", from = "user.id" }
        numbers = { type = "number", from = "v.1..v.3", default = 5 }
    """
    of_text = """
        seen = { type = "id_list", separator = "|" }
        tags = { type = "id_list", from = "tags.key", separator = "|", weight_separator = ":" }
    """
    of_parquet = """
        seen = { type = "id_list" }
        tags = { type = "id_list", from = "tags.key", weights_from = "tags.value" }
    """
    ids = ["genres", "user", "seen", "tags"]
    data = write_parquet(tmp_path / "a.parquet", nested, data_page_size=300, write_batch_size=11)
    expected = outcome(write_csv(tmp_path / "a.csv", flat), both + of_text, ids)
    assert outcome(data, both + of_parquet, ids) == expected


LABELS = [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("columns", "assignments", "message"),
    [
        ({"label": [0, 1, 2, 0], "id": LABELS}, [], 'row 3, column "label": "2" is not a label'),
        ({"label": [0, 1, 1, None], "id": LABELS}, [], 'row 4, column "label": the cell is empty'),
        ({"label": LABELS, "id": [[1], [], [1, 2], None]}, [], 'row 3, column "id": the cell is a list of 2'),
        ({"label": LABELS, "id": [1.0, 2.0**60, 3, 4]}, [], 'row 2, column "id": the id'),
        ({"label": LABELS, "id": pa.array([1, 2**24, 2.0**25, 4], pa.float32())}, [], 'row 3, column "id"'),
        ({"label": LABELS, "id": [[[1]]] * 4}, [], "lists of lists cannot be read"),
        ({"label": LABELS, "id": [{"a": 1}] * 4}, [], 'one of its parts, such as "id.a"'),
        ({"label": LABELS, "item": LABELS}, [], 'no column "id" among "label", "item"'),
        ({"label": [START] * 4, "id": LABELS}, [], "its type is timestamp, not a number"),
        ({"label": LABELS, "id": ["a"] * 4}, ["type=id_list"], "set data.columns.id.separator"),
        (
            {"label": LABELS, "id": [[1, 2]] * 4, "w": [[1, 2], [1, 2], [1, 2], [1]]},
            ["type=id_list", "weights_from=w"],
            'row 4, column "id": the list has length 2, but its weights have length 1',
        ),
    ],
)
def test_bad_input_is_named(tmp_path, columns, assignments, message):
    run = RowRun(tmp_path / "run", write_parquet(tmp_path / "bad.parquet", columns, row_group_size=2))
    error = the_error(run.train(*(f"data.columns.id.{one}" for one in assignments), status=2))
    assert "bad.parquet" in error
    assert message in error


def test_bad_rows_are_skipped_and_counted(tmp_path):
    labels = [7 if row % 1000 == 999 else row % 2 for row in range(COUNT)]
    data = write_parquet(tmp_path / "a.parquet", {"id": list(map(str, range(COUNT))), "label": labels})
    run = RowRun(tmp_path / "run", data)
    done = run.train("data.bad_rows=skip", "train.batch_size=900", ranks=2)
    assert "skipped 2 bad rows" in done.stderr
    assert "a.parquet, row 1000" in done.stderr
    assert run.by_id("counts") == {row: 1 for row in range(COUNT) if labels[row] != 7}


@pytest.mark.parametrize("damage", ["cut", "page", "footer"])
def test_a_damaged_file_is_refused(tmp_path, damage):
    columns = {"label": SCALARS["label"], "id": IDS["word"]}
    data = write_parquet(tmp_path / "a.parquet", columns, compression="none", write_page_checksum=True)
    whole = data.read_bytes()
    first = 100 if damage == "page" else len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    data.write_bytes(whole[:-9] if damage == "cut" else whole[:first] + b"\xff" * 30 + whole[first + 30 :])
    error = the_error(RowRun(tmp_path / "run", data).train(status=2))
    assert "a.parquet" in error
    assert "damaged" in error


def event_columns():
    users, items, times = zip(*make_events(), strict=True)
    return {
        "Timestamp": pa.array(times, pa.timestamp("s")).cast(pa.timestamp("ns")),
        "movieId": pa.array(f"m{item}" for item in items),
        "user_id": pa.array(users, pa.float64()),
    }


def test_a_run_on_a_log_in_text_goes_on_in_parquet(new_run, tmp_path):
    columns = event_columns()
    text = {name: values.to_pylist() for name, values in columns.items() if name != "Timestamp"}
    text["time"] = [time for _, _, time in make_events()]
    whole = new_run(write_csv(tmp_path / "log.csv", text))
    whole.train("train.steps=2")
    changed = new_run(whole.data)
    changed.train("train.steps=1")
    changed.data = write_parquet(tmp_path / "log", columns, row_group_size=100)
    changed.resume("train.steps=2")
    assert changed.losses() == whole.losses()


@pytest.mark.parametrize(("user", "cause"), [(None, "the cell is null"), (2.0**60, "has lost digits")])
def test_an_event_without_a_proper_user_is_named(new_run, tmp_path, user, cause):
    columns = {"user": [1.0, 1.0, user], "item": [1, 2, 3], "time": [1, 2, 3]}
    done = new_run(write_parquet(tmp_path / "log.parquet", columns, row_group_size=2)).train(status=2)
    assert 'log.parquet, row 3, column "user" (the user): ' in the_error(done)
    assert cause in the_error(done)
