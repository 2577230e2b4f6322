"""`shoal inspect DATA` and `shoal init DATA`."""

import datetime
import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import make_events, shoal, the_error, write_criteo, write_rows


def inspect(*arguments):
    return json.loads(shoal("inspect", *arguments, "--json").stdout)


def by_name(report, key):
    return {column["name"]: column.get(key) for column in report["columns"]}


def init_and_train(folder, data, *flags, sets=()):
    """The job is saved in another folder than the one in which its data were named."""
    job = shoal("init", data, *flags, cwd=folder).stdout
    saved = folder / "elsewhere" / "job.toml"
    saved.parent.mkdir()
    saved.write_text(job)
    quick = [f"--set={assignment}" for assignment in ["train.epochs=2", *sets]]
    return job, json.loads(shoal("train", saved, "--out", folder / "run", *quick).stdout)


def test_a_spreadsheet_is_shown_as_it_would_be_read(tmp_path):
    lines = [
        "Clicks in May;;;;;;",
        "Clicked;User ID;price;day;tags;note;",
        'TRUE;007;1.234;13/05/2024;a:1|b:0,5;"two\r\nlines";',
        "",
        "FALSE;NA;2,5;02/05/2024;;x;",
        "TRUE;12;?;02/05/2024;b:2|7:1;y;",
        "TRUE;12",
    ]
    path = tmp_path / "clicks.csv"
    path.write_text("\r\n".join(lines), encoding="utf-16", newline="")
    report = inspect(path)
    assert [report[key] for key in ("kind", "format", "delimiter", "header")] == ["rows", "text", ";", True]
    assert list(by_name(report, "type").values()) == ["label", "id", "number", "time", "id_list", None]
    assert by_name(report, "values") == {
        "Clicked": [1, 0, 1],
        "User ID": ["007", None, 12],
        "price": [1234, 2.5, None],
        "day": [1715558400, 1714608000, 1714608000],
        "tags": [["a", "b"], [], ["b", 7]],
        "note": [],
    }
    assert by_name(report, "missing")["User ID"] == pytest.approx(1 / 3)
    assert by_name(report, "distinct")["tags"] == 3
    assert "line 8: the row has 2 cells" in report["warnings"][0]
    assert "(left out: text with line breaks)" in shoal("inspect", path).stdout


def test_parquet_is_shown_with_the_values_of_pyarrow_and_trains(tmp_path):
    generator = random.Random(1)
    items = [generator.randrange(20) for _ in range(600)]
    columns = {
        "label": [[float(item % 2)] for item in items],
        "item": [2**40 + item for item in items],
        "score": [generator.choice([None, 0.25, -1.5, 3.0]) for _ in items],
        "seen/before": [[f"i{past}" for past in range(item % 4)] for item in items],
        "vector": [[item / 4, 0.5, -1.0] for item in items],
    }
    unusual = {"day": [datetime.date(1970, 1, 2 + item) for item in items], "deep": [[[1]]] * len(items)}
    table = pa.table(columns | unusual)
    (tmp_path / "parts").mkdir()
    for number, part in enumerate([table[:0], table[:500], table[500:]]):
        pq.write_table(part, tmp_path / "parts" / f"{number}.parquet", row_group_size=200)

    report = inspect(tmp_path / "parts", "--rows", 600)
    assert (report["format"], report["files"], report["sampled_rows"]) == ("parquet", 3, 600)
    days = [86400 * (1 + item) for item in items]
    labels = [item % 2 for item in items]
    assert by_name(report, "values") == columns | {"label": labels, "day": days, "deep": []}

    job, result = init_and_train(tmp_path, "parts/*.parquet")
    assert '"vector.1..vector.3"' in job
    assert '# Left out: "deep": lists of lists' in job
    assert result["auc"] > 0.95


def test_the_sample_is_bounded(tmp_path):
    """The file's end is cut off, which only reading all of it would show."""
    path = tmp_path / "long.csv.gz"
    path.write_bytes(gzip.compress(b"label,id\n" + b"1,7\n0,8\n" * 2_000_000, compresslevel=1)[:-100])
    report = inspect(path)
    assert (report["sampled_rows"], report["sample_is_whole"]) == (20_000, False)


def test_a_click_log_without_a_header_gets_ranges(tmp_path):
    write_criteo(tmp_path / "day.tsv", 1000, 1)
    job, result = init_and_train(tmp_path, "day.tsv", sets=["train.epochs=1"])
    assert 'type = "number", from = "2..14"' in job
    assert 'type = "id", from = "15..40"' in job
    assert result["split"] == "validation"
    assert result["auc"] > 0.7


def test_odd_names_stay_text_and_useless_columns_are_left_out(tmp_path):
    """Only the column with the oddest name tells the label."""
    generator = random.Random(1)
    header = ',id,hour,click,bought,"a ""b""\\\n[train]",twin,twin,2020,x1..x3,Größe,sample_weight,ad tags'
    rows = []
    for number in range(600):
        key, noise = generator.randrange(8), [generator.choice("pqr") for _ in range(5)]
        useless = (number, 10**19 + number, 14102100)
        rows.append((*useless, key % 2, key % 2, f"k{key}", *noise, 1 + number % 3, "a|b"))
    write_rows(tmp_path / 'it\'s "here".csv', rows, header)
    job, result = init_and_train(tmp_path, 'it\'s "here".csv')
    assert r'from = ["a \"b\"\\\n[train]", "7..10", "Größe"]' in job
    left_out = [line.split(": ")[1] for line in job.splitlines() if line.startswith("# Left out")]
    assert left_out == ["column 1", '"id"', '"hour"', '"bought"']
    assert 'inputs = ["output", "label", "weight"]' in job
    assert result["auc"] > 0.95


def test_events_of_visitors_without_a_user_go_by_session(tmp_path):
    rows = [(user, "NA", item, 4, time) for user, item, time in make_events()]
    write_rows(tmp_path / "views.csv", rows, "session_id,user_id,item_id,rating,timestamp")
    job, result = init_and_train(tmp_path, "views.csv")
    assert 'user_column = "session_id"' in job
    assert result["hr@10"] > 0.3
    report = inspect(tmp_path / "views.csv")
    assert (report["kind"], report["users"], report["events"]) == ("events", 45, len(rows))


@pytest.mark.parametrize(("label", "metric"), [("stars", "auc"), ("4", "rmse")])
def test_a_label_that_is_named_may_be_a_rating_or_an_amount(tmp_path, label, metric):
    rows = [(f"k{number % 5}", number % 2, 1 + number % 5, 10.5 * (number % 5)) for number in range(600)]
    write_rows(tmp_path / "rows.csv", rows, "kind,mobile,stars,price")
    _, result = init_and_train(tmp_path, "rows.csv", "--label", label)
    assert result[metric] == pytest.approx(1 if metric == "auc" else 0, abs=0.2)


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("a,b,c\n0,1,x\n1,0,y\n", [], 'it could be "a" or "b". Name it with --label'),
        ("a,b\n3,x\n4,z\n5,z\n", [], "no column holds only 0 and 1"),
        ("a,b\n3,x\n4,z\n", ["--label", "c"], 'no such column, only "a", "b"'),
        ("a,b\n3,x\n4,z\n", ["--label", "b"], "cannot be predicted"),
        ("label,b\n0,x\n1,x\n", [], "no other column"),
        ("label,b\n", [], "no rows"),
    ],
)
def test_what_cannot_be_guessed_is_refused(tmp_path, text, flags, words):
    path = tmp_path / "rows.csv"
    path.write_text(text)
    assert words in the_error(shoal("init", path, *flags, status=2))
