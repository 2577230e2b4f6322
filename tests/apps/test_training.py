import gzip
import json
import os
import pty
import subprocess
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from conftest import EXAMPLES, command_line, make_events, shoal, write_ratings

FP32 = "train.precision=fp32"


@pytest.mark.parametrize("job", ["movielens_hstu", "movielens_sasrec"])
def test_one_to_four_ranks_give_the_same_losses(new_run, device, job):
    runs = [new_run() for _ in range(4)]
    for ranks, run in enumerate(runs, 1):
        # The last batch of an epoch is so short that some ranks have no sample.
        settings = ["train.steps=20", "train.batch_size=19", FP32]
        run.train(*settings, ranks=ranks, device=device, job=EXAMPLES / f"{job}.toml")
    assert len(runs[0].losses()) == 20
    for run in runs[1:]:
        assert run.losses() == pytest.approx(runs[0].losses(), rel=1e-4)
        assert run.lines("test")[0] == pytest.approx(runs[0].lines("test")[0], abs=0.03)
        np.testing.assert_array_equal(run.state()["counts"], runs[0].state()["counts"])


@pytest.mark.parametrize(
    "job", sorted(path.name for path in EXAMPLES.glob("movielens*.toml") if "ranking" not in path.name)
)
def test_every_retrieval_example_learns_a_planted_pattern(new_run, device, job):
    run = new_run()
    done = run.train("train.epochs=12", "optimizer.learning_rate=5e-3", device=device, job=EXAMPLES / job)
    assert json.loads(done.stdout) == run.lines("test")[-1]
    assert run.lines("test")[-1]["hr@10"] > 0.5  # Guessing gives about 0.2.


def test_the_result_does_not_depend_on_the_threads(new_run, monkeypatch):
    runs = [new_run(), new_run()]
    for threads, run in zip(["1", "3"], runs, strict=True):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        run.train("train.steps=4", "train.batch_size=64")
    assert runs[0].losses() == runs[1].losses()


def test_a_logged_loss_is_the_mean_since_the_line_before(new_run):
    each, some = new_run(), new_run()
    each.train("train.steps=7")
    some.train("train.steps=7", "train.log_every=5")
    assert [line["step"] for line in some.lines("train")] == [5, 7]
    assert some.losses() == pytest.approx([np.mean(each.losses()[:5]), np.mean(each.losses()[5:])])


def test_the_checkpoint_opens_in_h5py_and_counts_each_trained_event(new_run):
    run = new_run()
    run.train("train.epochs=2", "data.ties=file_order", ranks=3)
    histories = {}
    for user, item, _ in make_events():
        histories.setdefault(user, []).append(item)
    trained = Counter(item for items in histories.values() if len(items) >= 3 for item in items[:-1])
    state = run.state()
    assert list(state["ids"]) == sorted({item for _, item, _ in make_events()})
    assert list(state["counts"]) == [2 * trained[item] for item in state["ids"]]
    assert state["encoder.0.uvqk.weight"].shape == (50, 200)
    with run.checkpoint() as file:
        assert file.attrs["format_version"] == 1
        assert file.attrs["step"] == run.lines("test")[-1]["step"] == state["last_seen"].max()
        assert 'type = "hstu"' in file.attrs["job"]


def test_other_editions_and_compression_give_the_same_run(new_run, tmp_path):
    rows = "".join(f"{user},{item},3.5,{time}\r\n" for user, item, time in reversed(make_events()))
    path = tmp_path / "ratings.csv.gz"
    path.write_bytes(gzip.compress(f"userId,movieId,rating,timestamp\r\n{rows}".encode()))
    plain, packed = new_run(), new_run(path)
    plain.train("train.steps=3")
    packed.train("train.steps=3")
    assert packed.losses() == plain.losses()


def test_text_ids_are_saved_as_they_were_spelled(new_run, tmp_path):
    events = [(f"u{user}", f"film é{item}" if item else "7", time) for user, item, time in make_events()]
    run = new_run(write_ratings(tmp_path / "text.dat", events))
    run.train("train.steps=2", ranks=2)
    with run.checkpoint() as file:
        names = dict(zip(file["tables/item/names"].asstr()[()], file["tables/item/ids"][()], strict=True))
    assert set(names) == {item for _, item, _ in events}
    assert names["7"] == 7


def test_validation_holds_out_one_more_event(new_run, tmp_path):
    run = new_run()
    run.train(
        "train.steps=5",
        "data.hold_out_validation=true",
        "eval.every=2",
        "eval.top_k=[5]",
        "data.ties=file_order",
    )
    assert [line["step"] for line in run.lines("validation")] == [2, 4, 5]
    assert [line["step"] for line in run.lines("test")] == [5]

    events = make_events()
    all_but_last = [event for event, after in pairwise(events) if event[0] == after[0]]
    shorter = write_ratings(tmp_path / "shorter.dat", all_but_last)
    scored = json.loads(shoal("eval", run.folder, "--set", f"data.train={shorter}", "--device", "cpu").stdout)
    assert scored | {"split": "validation"} == run.lines("validation")[-1]


def test_a_test_file_gives_the_run_of_holding_out_its_events(new_run, tmp_path):
    events = [event for event in make_events() if event[0] != 0] + [
        (0, item, 5 + item) for item in [*range(60), 61]
    ]
    last = {event[0]: index for index, event in enumerate(events)}
    events[last[0]] = (0, 0, 100)
    train = write_ratings(tmp_path / "train.dat", [e for i, e in enumerate(events) if i != last[e[0]]])
    test = write_ratings(tmp_path / "test.dat", [events[i] for i in last.values()])
    whole, split = new_run(write_ratings(tmp_path / "all.dat", events)), new_run(train)
    whole.train("train.steps=3", "data.ties=file_order")
    split.train("train.steps=3", "data.ties=file_order", f"data.test={test}")
    assert split.losses() == whole.losses()
    assert split.lines("test") == whole.lines("test")


def test_eval_repeats_the_last_test_line_on_other_ranks(new_run, device):
    run = new_run()
    run.train("train.steps=6", FP32, device=device)
    done = shoal("eval", run.folder / "checkpoints" / "latest", "--device", device, ranks=3, cwd="/")
    assert json.loads(done.stdout) == pytest.approx(run.lines("test")[-1])


def test_inspect_describes_checkpoints_and_logs(new_run, ratings):
    run = new_run()
    run.train("train.steps=2", ranks=2)
    report = json.loads(shoal("inspect", run.folder, "--json", "--verify").stdout)
    assert (report["step"], report["ranks"], report["tables"]) == (2, 2, {"item": {"rows": 60, "dim": 50}})
    assert report["dense_parameters"] == 211 * 50 + 2 * (50 * 200 + 421 + 129 + 50 * 50 + 50)
    assert "encoder.1.out.weight" in shoal("inspect", run.folder).stdout
    assert json.loads(shoal("inspect", ratings, "--json").stdout)["events"] == len(make_events())


@pytest.mark.parametrize("ranks", [None, 2])
def test_the_bar_appears_on_a_terminal_or_on_request(new_run, ranks):
    def errors(flags=(), to=subprocess.PIPE):
        line = command_line(*new_run().arguments("train.steps=2", flags=flags), ranks=ranks)
        return subprocess.run(line, stdout=subprocess.DEVNULL, stderr=to, check=True, timeout=300).stderr

    plain = errors()
    assert b"samples/s" in plain
    assert b"\r" not in plain
    assert b"\r" in errors(["--progress"])
    screen, terminal = pty.openpty()
    errors(to=terminal)
    assert b"\r" in os.read(screen, 65536).replace(b"\r\n", b"\n")
    os.close(screen)
    os.close(terminal)


def test_a_table_of_the_loss_alone_counts_every_target(new_run):
    run = new_run()
    run.train("train.epochs=1", "tables.targets.dim=50", "layers.loss.table=targets")
    with run.checkpoint() as file:
        assert file["tables/targets/counts"][()].sum() == file["tables/item/counts"][()].sum() > 0


def test_doubts_about_the_data_are_printed_once(new_run, tmp_path):
    run = new_run(write_ratings(tmp_path / "gaps.dat", [*make_events(), ("NA", 3, 10**9)]))
    assert run.train("train.steps=1", ranks=2).stderr.count("shoal: warning:") == 1
