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


def clicks(count=400, **others):
    """A label that `kind` tells, and further columns as functions of the row's number."""
    columns = {"click": lambda row: row % 2, "kind": lambda row: f"k{row % 4}"} | others
    return [[value(row) for value in columns.values()] for row in range(count)], ",".join(columns)


def test_a_stray_label_does_not_make_another_column_the_label(tmp_path):
    write_rows(
        tmp_path / "a.csv",
        *clicks(click=lambda row: 2 if row == 7 else row % 2, mobile=lambda row: row % 3 % 2),
    )
    assert 'like "2"' in shoal("init", tmp_path / "a.csv").stderr
    job, result = init_and_train(tmp_path, "a.csv")
    assert 'label = { type = "label", from = "click", positive_from = 1 }' in job
    assert result["auc"] > 0.95


@pytest.mark.parametrize(
    ("text", "label", "warning"),
    [
        ("has_clicked,mobile\n0,0\n1,0\n1,1\n", "has_clicked", ""),
        ("Click Flag,mobile\n0,0\n1,0\n1,1\n", "Click Flag", ""),
        ("kind,mobile\nx,0\nx,1\nz,1\n", "mobile", "taken for the label"),
        ("0,1,a,5,b\n0,0,b,6,b\n0,1,a,7,c\n", "1", "is 0 in every sampled row"),
    ],
)
def test_an_uncertain_label_is_pointed_out(tmp_path, text, label, warning):
    (tmp_path / "a.csv").write_text(text)
    process = shoal("init", tmp_path / "a.csv")
    assert f'type = "label", from = "{label}"' in process.stdout
    assert warning in process.stderr
    assert bool(warning) == bool(process.stderr)


def test_a_count_of_clicks_is_not_passed_over(tmp_path):
    (tmp_path / "a.csv").write_text("clicks,mobile\n0,0\n3,1\n7,1\n")
    assert 'it could be "mobile" or "clicks"' in the_error(shoal("init", tmp_path / "a.csv", status=2))


def test_columns_that_look_like_another_type(tmp_path):
    rows, header = clicks(
        age=lambda row: "unknown" if row == 3 else row % 50,
        ratio=lambda row: "inf" if row == 3 else row / 7,
        share=lambda row: f"{row % 9}.5%",
        revenue=lambda row: 10**8 + 12345 * row,
        seen=lambda row: f"{100 + row} {100 + row % 7} {200 + row % 9}",
        shop_id=lambda row: "guest" if row == 3 else row % 9,
    )
    write_rows(tmp_path / "a.csv", rows, header)
    report = inspect(tmp_path / "a.csv")
    assert list(by_name(report, "type").values())[2:] == ["number", "number", "id", "number", "id_list", "id"]
    assert by_name(report, "values")["age"] == [0, 1, 2, None, 4]
    assert by_name(report, "values")["shop_id"] == [0, 1, 2, "guest", 4]
    job, result = init_and_train(tmp_path, "a.csv")
    assert '# "age": read as numbers, with "unknown" as missing.' in job
    assert '# "share": numbers with a unit' in job
    assert result["auc"] > 0.95


def test_lists_of_bits_of_one_length_are_vectors(tmp_path):
    table = pa.table({"label": [0, 1], "one_hot": [[0.0, 1.0], [1.0, 0.0]]})
    pq.write_table(table, tmp_path / "a.parquet")
    assert by_name(inspect(tmp_path / "a.parquet"), "type")["one_hot"] == "number"


@pytest.mark.parametrize("title", ["Report, May 2024", "2024-05-01", "Sites:,all,,", "a,b,c,d,e,f"])
def test_any_title_that_training_passes_over_is_passed_over(tmp_path, title):
    rows, header = clicks(age=lambda row: row % 50, place=lambda row: f"p{row % 3}")
    write_rows(tmp_path / "a.csv", rows, f"{title}\n{header}")
    assert inspect(tmp_path / "a.csv")["sampled_rows"] == len(rows)
    assert init_and_train(tmp_path, "a.csv")[1]["auc"] > 0.95


def test_rows_that_are_all_wider_than_the_header_are_refused_as_such(tmp_path):
    (tmp_path / "a.csv").write_text("click,kind\n1,0,x\n2,1,z\n")
    assert "line 2: the row has 3 cells, not 2" in the_error(shoal("init", tmp_path / "a.csv", status=2))


def test_a_folder_is_divided_by_the_names_and_columns_of_its_files(tmp_path):
    folder = tmp_path / "test_data"
    folder.mkdir()
    for name, count in [("train-1", 300), ("train-2", 300), ("valid", 50), ("test", 70)]:
        write_rows(folder / f"{name}.csv", *clicks(count))
    (folder / "kinds.csv").write_text("kind,size\n" + "".join(f"k{key},{key}\n" for key in range(900)))
    assert "kinds.csv is left out: it has other columns" in shoal("init", folder).stderr
    job, result = init_and_train(tmp_path, "test_data")
    for line in [
        f'train = "{folder}/train*"',
        f'validation = "{folder}/valid.csv"',
        f'test = "{folder}/test.csv"',
    ]:
        assert line in job.splitlines()
    assert result["split"] == "test"
    assert inspect(folder)["files_left_out"] == [str(folder / "kinds.csv")]


def test_decimal_commas_without_a_header_do_not_pass_for_the_delimiter(tmp_path):
    (tmp_path / "a.csv").write_text("1;2,7\n0;3,5\n")
    assert [column["values"] for column in inspect(tmp_path / "a.csv")["columns"]] == [[1, 0], [2.7, 3.5]]


def test_a_delimiter_that_is_given_goes_into_the_job(tmp_path):
    write_rows(tmp_path / "a.csv", [(row % 2, f"k{row % 4}", f"{row % 5}|7|8|9|1") for row in range(400)], "")
    assert inspect(tmp_path / "a.csv", "--delimiter", ",")["columns"][2]["type"] == "id_list"
    job, result = init_and_train(tmp_path, "a.csv", "--delimiter", ",")
    assert 'delimiter = ","' in job
    assert result["auc"] > 0.95


@pytest.mark.parametrize("row", ["1,17|23,5", "1,17;23,5", "1,17|23"])
def test_a_list_of_numbers_does_not_pass_for_cells_with_decimal_commas(tmp_path, row):
    (tmp_path / "a.csv").write_text(f"{row}\n0{row[1:]}\n")
    assert inspect(tmp_path / "a.csv")["delimiter"] == ","


@pytest.mark.parametrize(
    ("label", "expected", "skips"),
    [
        (lambda row: 0 if row % 200 else row + 2.5, 'type = "number"', False),
        (lambda row: 1 if row % 200 else 2, "positive_from = 2", False),
        (lambda row: row % 2 if row % 200 else 3, "positive_from = 1", False),
        (lambda row: row % 2 if row % 200 else -1, 'type = "label"', True),
    ],
)
def test_rare_outcomes_are_kept_and_only_strays_are_skipped(tmp_path, label, expected, skips):
    write_rows(tmp_path / "a.csv", *clicks(click=label))
    job = shoal("init", tmp_path / "a.csv", "--label", "click").stdout
    assert expected in next(line for line in job.splitlines() if line.startswith("label ="))
    assert ("bad_rows" in job) == skips


def test_another_outcome_with_a_stray_value_is_no_feature(tmp_path):
    write_rows(tmp_path / "a.csv", *clicks(purchase=lambda row: -1 if row == 7 else row % 2))
    assert "another outcome" in by_name(inspect(tmp_path / "a.csv"), "left_out")["purchase"]
