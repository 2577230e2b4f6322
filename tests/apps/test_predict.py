"""`shoal predict` on rows and on event logs."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import make_events, shoal, the_error, write_criteo, write_rows
from model_jobs import export, log_loss, numbers, predict, train
from test_examples import write_choices

QUERY_TIME = 1_100_000_000


@pytest.fixture(scope="module")
def criteo(tmp_path_factory):
    """A model, its test file, and the checkpoint's metrics on that."""
    folder = tmp_path_factory.mktemp("criteo")
    files = [write_criteo(folder / f"{seed}.tsv", 500, seed) for seed in (1, 2)]
    tested = train("criteo_dcn", folder / "run", f"data.train={files[0]}", f"data.test={files[1]}")
    return export(folder / "run"), files[1], tested


def test_rows_get_the_checkpoints_scores_in_order_on_any_ranks(criteo, device):
    model, path, tested = criteo
    flags = ["--columns=1,15", "--set=eval.batch_size=70"]
    rows = predict(model, path, *flags, device=device)
    cells = [line.split("\t") for line in path.read_text().splitlines()]
    assert [(row["1"], row["15"]) for row in rows] == [(line[0], line[14]) for line in cells]
    assert log_loss(numbers(rows), numbers(rows, "1")) == pytest.approx(tested["log_loss"], rel=1e-5)
    for ranks in (2, 3, 4) if device == "cpu" else (2,):
        assert predict(model, path, *flags, device=device, ranks=ranks) == rows
    assert numbers(predict(model, path, device=device, ranks=2)) == pytest.approx(numbers(rows), abs=1e-5)
    assert predict(model, path, *flags, "--cache-rows=40", device=device) == rows


def test_numbered_columns_may_lack_their_label(criteo, tmp_path):
    model, path, _ = criteo
    cut = tmp_path / "cut.tsv"
    cut.write_text("".join(line[2:] for line in path.read_text().splitlines(keepends=True)))
    done = shoal("predict", model, cut, "--device=cpu")
    assert done.stdout == shoal("predict", model, path, "--device=cpu").stdout
    assert "taken to lack column 1" in done.stderr
    cut.write_text("".join(line.split("\t", 2)[2] for line in path.read_text().splitlines(keepends=True)))
    assert "numbered 1 to 38" in the_error(shoal("predict", model, cut, status=2))
    cut.write_text("".join(line.rpartition("\t")[0] + "\n" for line in path.read_text().splitlines()))
    assert "not clear which it lacks" in the_error(shoal("predict", model, cut, status=2))


def test_a_cut_label_is_seen_beside_columns_that_nothing_reads(tmp_path):
    rows = [(item % 2, item, 7, 8) for item in range(2, 30)]
    whole = write_rows(tmp_path / "whole.csv", rows, "0,50,7,8")
    keys = ["data.header=false", "data.columns.label.from=1", "data.columns.id.from=2"]
    train("minimal", tmp_path / "run", f"data.train={whole}", *keys)
    model = export(tmp_path / "run")
    want = predict(model, whole)
    assert predict(model, write_rows(tmp_path / "cut.csv", [row[1:] for row in rows], "50,7,8")) == want
    pq.write_table(pa.table({"a": [50, 2], "b": [7, 7], "c": [8, 8]}), tmp_path / "cut.parquet")
    assert predict(model, tmp_path / "cut.parquet") == want[:2]
    narrow = write_rows(tmp_path / "narrow.csv", [row[1:3] for row in rows], "50,7")
    assert "not clear which it lacks" in the_error(shoal("predict", model, narrow, status=2))
    assert predict(model, narrow, "--set=data.columns.id.from=1") == want


def test_what_may_mislead_is_pointed_out(choices, tmp_path, device):
    rows = [("u1", "x", "y|z")] * 10 + [("", "", ""), ("u1", "x", "")]
    path = write_rows(tmp_path / "new.csv", rows, "user,item,history")
    warnings = shoal("predict", choices[0]("din"), path, "--device", device).stderr
    assert "line 12: rows with only empty cells get no results" in warnings
    assert "table 'item' has none of the first 31 ids" in warnings
    assert "table 'user'" not in warnings


def test_an_inherited_decimal_comma_is_pointed_out(tmp_path):
    path = write_rows(tmp_path / "train.csv", [("1;a;1,25",), ("0;b;2,5",)], "label;id;x")
    keys = ['data.columns.x={type="number"}', 'layers.logit.inputs=["embedded", "x"]']
    train("minimal", tmp_path / "run", f"data.train={path}", *keys)
    new = write_rows(tmp_path / "new.csv", [("a", "1.250")], "id,x")
    assert "1.234 is read as 1234" in shoal("predict", export(tmp_path / "run"), new).stderr


def test_results_replace_no_other_file(choices, tmp_path):
    model, path = choices[0]("din"), choices[1]
    for out in (model, model.parent / "din/checkpoints/latest/checkpoint.h5"):
        assert "would be lost" in the_error(shoal("predict", model, path, "--out", out, status=2))
    assert "would be lost" in the_error(shoal("export", model.parent / "din", path, status=2))
    assert "not a regular file" in the_error(shoal("predict", model, path, "--out=/dev/stdout", status=2))
    out = tmp_path / "scores.csv"
    out.touch(0o600)
    shoal("predict", model, path, "--out", out, "--device=cpu")
    assert (out.stat().st_mode & 0o777, out.read_text()) == (
        0o600,
        shoal("predict", model, path, "--device=cpu").stdout,
    )


@pytest.fixture(scope="module")
def choices(tmp_path_factory):
    """A function that gives the model of an example, and the file that they all train on."""
    path = write_choices(tmp_path_factory.mktemp("choices") / "choices.csv", 600, 1)
    models = {}

    def model_of(name):
        if name not in models:
            train(name, path.parent / name, f"data.train={path}", "data.bad_rows=skip")
            models[name] = export(path.parent / name, "--precision=int8", name=f"{name}.h5")
        return models[name]

    return model_of, path


def test_unknown_ids_and_empty_bags_are_zeros(choices, tmp_path, device):
    rows = [("nobody", "nothing", "", 1), ("", "", "", 2), ("", "", "no|such|items", 3), ("u1", 11, "12", 4)]
    path = write_rows(tmp_path / "new.csv", rows, "user,item,history,note")
    scores = numbers(predict(choices[0]("din"), path, device=device))
    assert scores[:3] == pytest.approx([scores[0]] * 3, abs=1e-7)
    assert scores[3] != scores[0]


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("user,item\nu1,1\n", [], 'found no column "history"'),
        ("user,item,history\nu1,1,2\nu1,1\n", [], "line 3: the row has 2 cells"),
        ("user,item,history\nu1,1,2\n", ["--columns=note"], "set --columns to its name or number"),
        ("user,item,history,score\nu1,1,2,3\n", ["--columns=score"], 'two columns named "score"'),
        ("user,item,history\nu1,1,2\n", ["--top=3"], "retrieves no items"),
        ("user,item,history\nu1,1,2\n", ["--time=5"], "is for models of event logs"),
        ("user,item,history\nu1,1,2\n", ["--out=new.csv"], "would be lost"),
        ("user,item,history\nu1,1,2\n", ["--set=data.columns.item.missing=['x']"], "keeps the model"),
        ("user,item,history\nu1,1,2\n", ["--set=data.delimeter=;"], "did you mean 'delimiter'"),
    ],
)
def test_bad_input_is_refused_before_any_result(choices, tmp_path, text, flags, cause):
    (tmp_path / "new.csv").write_text(text)
    done = shoal("predict", choices[0]("din"), "new.csv", "--device=cpu", *flags, status=2, cwd=tmp_path)
    assert cause in the_error(done)
    assert (done.stdout, (tmp_path / "new.csv").read_text()) == ("", text)


def test_copied_text_stays_text(choices, tmp_path):
    notes = ["=1+1", "-x", "@a", "-5", "+1.5e3", 'say "hi", twice', "two\nlines", " é ", "", "007"]
    table = {"user": ["u1"] * 10, "item": range(10), "history": [[1, 2]] * 10, "note": notes}
    pq.write_table(pa.table(table), tmp_path / "new.parquet", row_group_size=4)
    arguments = [
        choices[0]("din"),
        tmp_path / "new.parquet",
        "--columns=note,history",
        "--set=eval.batch_size=3",
    ]
    rows = predict(*arguments)
    assert [row["note"] for row in rows] == ["'=1+1", "'-x", "'@a", *notes[3:]]
    assert [row["note"] for row in predict(*arguments, "--verbatim")] == notes
    assert predict(*arguments, "--out", tmp_path / "out.parquet", ranks=2) == []
    written = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert (written["note"], written["history"]) == (notes, ["1|2"] * 10)
    assert written["score"] == numbers(rows).astype(np.float32).tolist()


def test_two_towers_retrieve_the_best_pairs(choices, tmp_path, device):
    model = choices[0]("two_towers")
    items = [(item, f"t{item // 10}|all") for item in range(30)]
    queries = [("u1", "11|12"), ("u2", "")]
    pairs = write_rows(
        tmp_path / "pairs.csv", [(*q, *item) for q in queries for item in items], "user,history,item,tags"
    )
    scores = numbers(predict(model, pairs, device=device)).reshape(2, 30)
    asked = write_rows(tmp_path / "asked.csv", queries, "user,history")
    catalogue = write_rows(tmp_path / "items.csv", items + items[:5], "item,tags")
    rows = predict(model, asked, "--top=4", "--items", catalogue, "--columns=user", device=device)
    assert list(rows[0]) == ["row", "user", "rank", "item", "score"]
    assert [row["row"] + row["user"] + row["rank"] for row in rows] == [
        f"{u}u{u}{r}" for u in "12" for r in "1234"
    ]
    assert numbers(rows, "item").tolist() == np.argsort(-scores)[:, :4].ravel().tolist()
    assert numbers(rows) == pytest.approx(-np.sort(-scores)[:, :4].ravel(), abs=1e-5)
    among_its_own = predict(model, pairs, "--top=4", device=device, ranks=2)
    assert [row["item"] for row in among_its_own[:4]] == [row["item"] for row in rows[:4]]


def write_log(path, events):
    return write_rows(
        path, [(f"user {u}", f"item-{i}", t, n) for n, (u, i, t) in enumerate(events)], "user,item,time,n"
    )


@pytest.fixture(scope="module")
def retrieval(tmp_path_factory):
    """Each user's held-out event is at QUERY_TIME."""
    folder = tmp_path_factory.mktemp("retrieval")
    events = make_events()
    random.Random(1).shuffle(events)
    targets = {user: random.Random(user).randrange(60) for user, _, _ in events}
    held_out = [(user, item, QUERY_TIME) for user, item in targets.items()]
    path = write_log(folder / "all.csv", events + held_out)
    tested = train(
        "movielens_hstu", folder / "run", f"data.train={path}", "train.steps=20", "eval.top_k=[20]"
    )
    return export(folder / "run"), events, targets, tested


def test_retrieval_finds_what_evaluation_ranks(retrieval, tmp_path, device):
    model, events, targets, tested = retrieval
    path = write_log(tmp_path / "log.csv", events)
    rows = predict(model, path, "--top=20", f"--time={QUERY_TIME}", "--columns=n", device=device)
    assert list(rows[0]) == ["user", "n", "rank", "item", "score"]
    hits = [int(row["rank"]) for row in rows if row["item"] == f"item-{targets[int(row['user'][5:])]}"]
    assert sum(1 / rank for rank in hits) / len(targets) == pytest.approx(tested["mrr@20"])
    assert hits
    seen = {(f"user {user}", f"item-{item}") for user, item, _ in events}
    assert not seen & {(row["user"], row["item"]) for row in rows}
    places = [int(row["n"]) for row in rows]
    assert places == sorted(places)
    for place in set(places):
        assert events[place][2] == max(time for user, _, time in events if user == events[place][0])
    for ranks in (2, 3, 4) if device == "cpu" else (2,):
        spread = predict(
            model, path, "--top=20", f"--time={QUERY_TIME}", "--cache-rows=9", device=device, ranks=ranks
        )
        assert [row["item"] for row in spread] == [row["item"] for row in rows]


def test_the_query_time_is_that_of_the_latest_event(retrieval, tmp_path):
    model = retrieval[0]
    events = [(1, 3, 1000), (1, 4, 2000), (1, 999, 5000)]
    path = write_log(tmp_path / "log.csv", events)
    usual = predict(model, path, ranks=3)
    assert len(usual) == 10
    assert predict(model, path, "--time=5000") == usual != predict(model, path, "--time=2030-01-01")
    earlier = predict(model, write_log(tmp_path / "earlier.csv", events[:2]), "--time=3000")
    assert predict(model, path, "--time=3000") == earlier
    assert "1 of the users have no event" in shoal("predict", model, path, "--time=999").stderr
    assert "two ways" in the_error(shoal("predict", model, path, "--time=01/02/2024", status=2))
    assert len(predict(model, path, "--top=10000", "--set=eval.exclude_seen=false")) == 60


@pytest.fixture(scope="module")
def ranking(tmp_path_factory):
    """The side file is gone."""
    folder = tmp_path_factory.mktemp("ranking")
    generator = random.Random(3)
    events = [(user, item, generator.randint(1, 5), time) for user, item, time in make_events()]
    users = write_rows(
        folder / "users.csv", [(user, user % 2, user % 7, user % 5) for user in range(1, 45)], "0,0,0,0"
    )
    keys = [f"data.train={write_ratings(folder / 'log.csv', events)}", f"data.side.users.file={users}"]
    tested = train("movielens_hstu_ranking", folder / "run", *keys, "data.candidates=3", "train.steps=5")
    export(folder / "run", "--fix=stars=4", name="fixed.h5")
    model = export(folder / "run")
    users.unlink()
    return model, events, tested


def write_ratings(path, events):
    return write_rows(path, events, "user,item,rating,time")


def test_candidates_get_the_checkpoints_scores(ranking, device):
    model, _, tested = ranking
    rows = predict(model, model.parent / "log.csv", "--columns=user,rating", device=device)
    assert list(rows[0]) == ["user", "item", "rating", "liked", "loved", "score"]
    stars = numbers(rows, "rating")
    assert log_loss(numbers(rows, "loved"), stars >= 5) == pytest.approx(tested["loved.log_loss"], rel=1e-5)
    assert np.sqrt(np.mean((numbers(rows) - stars) ** 2)) == pytest.approx(tested["score.rmse"], rel=1e-5)
    spread = predict(model, model.parent / "log.csv", device=device, ranks=3)
    assert numbers(spread) == pytest.approx(numbers(rows), abs=1e-5)


def test_new_candidates_are_scored_each_by_itself(ranking, tmp_path, device):
    model, events, _ = ranking
    offered = [(user, item, "", QUERY_TIME) for item in range(150) for user in (4, 7, 1000)]
    flags = [f"--time={QUERY_TIME}"]
    rows = predict(model, write_ratings(tmp_path / "all.csv", offered + events), *flags, device=device)
    assert [(int(row["user"]), int(row["item"])) for row in rows] == [event[:2] for event in offered]
    few = write_ratings(tmp_path / "few.csv", events + offered[30:34])
    assert numbers(predict(model, few, *flags, device=device)) == pytest.approx(
        numbers(rows[30:34]), abs=1e-5
    )

    others = write_rows(tmp_path / "users.csv", [(4, 1, 1, 1)], "7,1,0,2")
    changed = predict(model, few, *flags, f'--set=data.side."users".file={others}', device=device)
    assert list(np.isclose(numbers(changed), numbers(rows[30:34]), atol=1e-5)) == [False, True, True, False]


def test_a_log_keeps_the_places_of_its_numbered_columns(ranking, tmp_path):
    model, events, _ = ranking
    moved = write_rows(
        tmp_path / "moved.csv", [(r, u, i, t) for u, i, r, t in events], "rating,user,item,time"
    )
    assert "was in column 1 in training" in the_error(shoal("predict", model, moved, status=2))
    assert predict(model, moved, "--set=data.columns.stars.from=1") == predict(
        model, model.parent / "log.csv"
    )


def test_a_log_takes_the_training_order_of_day_and_month(tmp_path):
    days = [(user, day, f"{day:02}/02/2024") for user in range(3) for day in range(1, 20)]
    path = write_rows(tmp_path / "log.csv", days, "user,item,time")
    train("movielens_hstu", tmp_path / "run", f"data.train={path}", "train.steps=2")
    model = export(tmp_path / "run")
    table = {"user": [1, 1], "item": [1, 2], "time": ["2024-02-01", "2024-02-02"], "tags": [[], ["a", "b"]]}
    pq.write_table(pa.table(table), tmp_path / "plain.parquet")
    want = predict(model, tmp_path / "plain.parquet", "--columns=tags")
    assert {row.pop("tags") for row in want} == {"a|b"}
    assert predict(model, write_rows(tmp_path / "open.csv", days[19:21], "user,item,time")) == want


def test_a_fixed_column_of_a_log(ranking, tmp_path):
    model, events, _ = ranking
    fours = write_ratings(tmp_path / "fours.csv", [(user, item, 4, time) for user, item, _, time in events])
    blank = write_ratings(tmp_path / "blank.csv", [(user, item, "", time) for user, item, _, time in events])
    fixed = model.parent / "fixed.h5"
    assert predict(fixed, blank) == predict(fixed, fours) == predict(model, fours)
    assert "fixed 'stars'" in the_error(shoal("predict", fixed, model.parent / "log.csv", status=2))
