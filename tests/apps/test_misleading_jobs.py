"""Files and jobs that would give a plausible but wrong score, unless they are refused or warned of."""

import json

import pytest
from conftest import MINIMAL, RowRun, Run, make_events, shoal, the_error, write_rows

ROWS = [(key % 2, key % 7, f"note {key}") for key in range(40)]

TOWERS = """
[[layers]]
name = "retrieval"
type = "in_batch_softmax"
inputs = ["embedded", "embedded", "id"]
"""


def with_notes(rows, first, last):
    return [(*row[:-1], {3: first, 30: last}.get(place, "plain")) for place, row in enumerate(rows)]


def job_with(tmp_path, layers="", **replacements):
    text = MINIMAL.read_text()
    for old, new in replacements.items():
        assert f'inputs = ["{old}"' in text
        text = text.replace(f'inputs = ["{old}"', f"inputs = [{new}")
    (tmp_path / "job.toml").write_text(text + layers)
    return tmp_path / "job.toml"


@pytest.fixture
def run(tmp_path):
    return RowRun(tmp_path / "run", write_rows(tmp_path / "rows.csv", ROWS, "label,id,note"))


@pytest.mark.parametrize(("multiline", "rows"), [("false", 40), ("true", 13)])
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(run, multiline, rows):
    write_rows(run.data, with_notes(ROWS, '"nike air', 'tv 55"'), "label,id,note")
    error = the_error(run.train("data.bad_rows=skip", status=2))
    assert "rows.csv, line 5: a quote opens and closes on line 32" in error
    assert f"{rows} rows in 1 file" in run.train(f"data.multiline={multiline}", ranks=2).stderr


def test_two_stray_quotes_do_not_swallow_events(tmp_path):
    events = [(*event, "") for event in make_events()]
    log = write_rows(tmp_path / "log.csv", with_notes(events, '"nike air', 'tv 55"'), "user,item,time,note")
    run = Run(tmp_path / "run", log)
    assert "line 5: a quote opens and closes on line 32" in the_error(run.train(status=2))
    assert f"{len(events)} events" in run.train("data.multiline=false", "train.steps=1").stderr


def test_a_cell_of_several_lines_that_are_no_rows_needs_no_key(run, tmp_path):
    review = '"great\nfast, cheap, good"'
    write_rows(run.data, with_notes(ROWS, review, review), "label,id,note")
    assert "40 rows in 1 file" in run.train().stderr
    events = [(*event, "") for event in make_events()]
    review = '"great\nfast, cheap, good, new"'
    log = write_rows(tmp_path / "log.csv", with_notes(events, review, review), "user,item,time,note")
    assert f"{len(events)} events" in Run(tmp_path / "events", log).train("train.steps=1").stderr


def test_test_rows_are_read_as_the_training_rows_show(run, tmp_path):
    header = "label;id;price;day\n"
    run.data.write_text(header + "1;1;0,5;31/01/2024\n0;2;1.234;01/02/2024\n")
    (tmp_path / "open.csv").write_text(header + "1;1;2.500;05/04/2024\n0;2;1.100;05/04/2024\n")
    (tmp_path / "clean.csv").write_text(header + "1;1;2500;2024-04-05\n0;2;1100;2024-04-05\n")
    columns = ['data.columns.price={type = "number"}', 'data.columns.day={type = "time"}']
    job = job_with(tmp_path, embedded='"price", "embedded"')
    scores = run.train(*columns, f"data.test={tmp_path / 'open.csv'}", job=job).stdout
    for name in ("open.csv", "clean.csv"):
        assert (
            shoal("eval", run.folder, "--device=cpu", f"--set=data.test={tmp_path / name}").stdout == scores
        )


@pytest.mark.parametrize("key", ["data.test", "data.validation"])
def test_a_file_that_is_also_trained_on_gets_a_warning(run, tmp_path, key):
    (tmp_path / "link.csv").symlink_to(run.data)
    assert f"link.csv is in {key} and in data.train" in run.train(f"{key}={tmp_path / 'link.csv'}").stderr
    copy = write_rows(tmp_path / "copy.csv", ROWS, "label,id,note")
    assert "warning" not in run.resume(f"{key}={copy}").stderr


@pytest.mark.parametrize(
    ("keys", "is_activated"),
    [
        ('"mlp"\ndims = [4, 1]', False),
        ('"mlp"\ndims = [4, 1]\nactivate_last = true', True),
        ('"sigmoid"', True),
    ],
)
def test_an_activated_logit_gets_a_warning(run, tmp_path, keys, is_activated):
    job = job_with(tmp_path, f'[[layers]]\nname = "last"\ninputs = ["logit"]\ntype = {keys}', logit='"last"')
    assert ("is never negative" in run.train(job=job).stderr) == is_activated


def test_a_label_among_the_features_gets_a_warning(run, tmp_path):
    assert (
        "reads the target 'label'" in run.train(job=job_with(tmp_path, embedded='"label", "embedded"')).stderr
    )


def test_rows_without_an_item_are_not_ranked(run, tmp_path):
    blanked = write_rows(tmp_path / "blanked.csv", [*(row[:2] for row in ROWS[:7]), *[(1, "")] * 9])
    job, settings = job_with(tmp_path, TOWERS), ["train.micro_batches=4", "eval.batch_size=16"]
    with_blanks = json.loads(run.train(*settings, f"data.test={blanked}", job=job, ranks=2).stdout)
    write_rows(blanked, [row[:2] for row in ROWS[:7]])
    without = json.loads(shoal("eval", run.folder, "--device=cpu").stdout)
    for metric in ("retrieval.loss", "retrieval.mrr"):
        assert with_blanks[metric] == pytest.approx(without[metric], rel=1e-4)
    assert without["retrieval.loss"] > 0.01


@pytest.mark.parametrize(
    ("layers", "settings", "words"),
    [
        (TOWERS, ["train.micro_batches=16"], "needs more than one row"),
        (TOWERS, ['data.columns.id={type = "id_list", separator = "|"}'], "'id' holds lists"),
        (
            '[[layers]]\nname = "pairs"\ntype = "fm"\ninputs = ["logit", "embedded", "logit"]\ndim = 2',
            [],
            "input 'logit' has width 1, which is no multiple of dim = 2",
        ),
    ],
)
def test_layers_that_cannot_mean_what_they_say_are_refused(run, tmp_path, layers, settings, words):
    assert words in the_error(run.train(*settings, job=job_with(tmp_path, layers), status=2))
