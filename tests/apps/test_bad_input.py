"""Each ends every rank with status 2 and one message, before anything is written."""

import pytest
from conftest import HSTU, make_events, shoal, the_error, write_ratings


def refusal(run, *assignments, ranks=None, **choices):
    message = the_error(run.train(*assignments, ranks=ranks, status=2, **choices))
    assert not run.folder.exists()
    return message


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("train.epocs=3", ["train.epocs", "'epochs'"]),
        ("trian.epochs=3", ["trian", "'train'"]),
        ("layers.encoder.block=3", ["layers.encoder.block", "'blocks'"]),
        ("tables.item.optimizer.learningrate=1", ["learningrate", "'learning_rate'"]),
        ("train.batch_size=many", ["train.batch_size", "integer"]),
        ("train.batch_size=0", ["train.batch_size"]),
        ("layers.encoder.type=hsut", ["hsut", "'hstu'"]),
        ("layers.query.inputs=encodr", ["encodr", "'encoder'"]),
        (
            "layers.positioned.inputs=query",
            ["cycle", "'positioned' reads 'query' reads 'encoder' reads 'positioned'"],
        ),
        ("layers.positioned.inputs=item", ["layers.positioned", "column of the data"]),
        ("layers.items.inputs=time", ["layers.items", "column of ids"]),
        ("layers.query.inputs=positioned", ["no layer reads 'encoder'"]),
        ("layers.loss.inputs=query", ["layers.loss", "expected 2 inputs"]),
        ("layers.items.table=itm", ["tables.itm", "'item'"]),
        ("layers.encoder.dropout=1", ["layers.encoder.dropout"]),
        ("tables.spare.dim=4", ["tables.spare", "no layer uses"]),
        ("data.max_history=500", ["max_length", "data.max_history"]),
        ("data.train=nowhere.dat", ["nowhere.dat"]),
        ("mesh.tensor=2", ["mesh.tensor"]),
    ],
)
def test_a_bad_job_is_named(new_run, assignment, words):
    message = refusal(new_run(), assignment)
    assert all(word in message for word in words), message


def test_a_misspelt_key_in_a_file_has_its_line(new_run, tmp_path):
    text = HSTU.read_text()
    job = tmp_path / "job.toml"
    job.write_text(text.replace("temperature", "temprature"))
    line = text[: text.index("temperature")].count("\n") + 1
    message = refusal(new_run(), job=job, ranks=4)
    assert f"job.toml:{line}" in message
    assert "'temperature'" in message


def test_a_shape_mismatch_names_the_layer_and_both_widths(new_run):
    message = refusal(new_run(), "layers.query.type=linear", "layers.query.dim=48", ranks=3)
    assert all(word in message for word in ["layers.loss", "'query'", "48", "50"]), message


def test_a_bad_row_has_its_file_and_line(new_run, tmp_path):
    events = make_events()
    events[99] = (3, 4, "soon")
    message = refusal(new_run(write_ratings(tmp_path / "bad.dat", events)), ranks=3)
    assert "bad.dat, line 100" in message
    assert "soon" in message


def test_a_log_without_histories_is_refused(new_run, tmp_path):
    data = write_ratings(tmp_path / "short.dat", [(1, 1, 10**9), (1, 2, 10**9 + 5), (2, 1, 10**9)])
    assert "no user has" in refusal(new_run(data))


def test_a_missing_job_is_named_once(new_run):
    assert "absent.toml" in refusal(new_run(), job="absent.toml", ranks=2)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ([], "command"),
        (["train", HSTU], "--out"),
        (["eval", "nowhere"], "nowhere"),
        (["inspect", "nowhere"], "nowhere"),
        (["bench", "movielense"], "'movielens'"),
        (["bench", "--device", "tpu"], "tpu"),
    ],
)
def test_bad_arguments_are_named_once(arguments, word):
    assert word in the_error(shoal(*arguments, ranks=2, status=2))


def test_a_missing_shard_is_named(new_run):
    run = new_run()
    run.train("train.steps=1", ranks=2)
    shard = max(
        path for path in (run.folder / "checkpoints" / "latest").glob("*.h5") if path.name != "checkpoint.h5"
    )
    shard.unlink()
    assert shard.name in the_error(run.resume("train.steps=2", status=2, ranks=2))


def test_a_test_file_that_was_trained_on_is_refused(new_run, ratings):
    assert "45 of its 45 users" in refusal(new_run(), f"data.test={ratings}")


@pytest.mark.parametrize("change", ["seed=2", "data.ties=file_order", "layers.encoder.blocks=1"])
def test_eval_keeps_the_model_and_the_split(new_run, change):
    run = new_run()
    run.train("train.steps=1")
    assert change.split("=")[0] in the_error(shoal("eval", run.folder, "--set", change, status=2))
