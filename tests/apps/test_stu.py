"""Jobs with the STU and its position layers."""

import numpy as np
import pytest
from conftest import EXAMPLES, the_error

JOB = EXAMPLES / "long_histories_stu.toml"
SMALL = [
    "data.max_history=30",
    "tables.item.dim=16",
    "layers.widened.dim=32",
    "layers.narrowed.dim=16",
    "layers.encoder.blocks=2",
    "layers.encoder.heads=2",
    "train.epochs=100",
    "optimizer.learning_rate=0.01",
]
EVERY_OPTION = [
    "layers.positioned.type=timestamp_position",
    "layers.positioned.bucket_by=log",
    "layers.encoder.window=5",
    "layers.encoder.full_tail=2",
    "layers.encoder.group_norm=true",
]


@pytest.mark.parametrize(
    ("job", "settings"), [(JOB, SMALL), (EXAMPLES / "beauty_stu.toml", ["optimizer.learning_rate=0.01"])]
)
def test_an_example_learns_the_ring_of_items(new_run, device, job, settings):
    run = new_run()
    run.train(*settings, "train.epochs=30", job=job, device=device)
    assert run.lines("test")[-1]["ndcg@10"] > 0.6


@pytest.mark.parametrize("options", [[], EVERY_OPTION], ids=["plain", "every option"])
def test_one_to_four_ranks_give_the_same_losses(new_run, device, options):
    runs = [new_run() for _ in range(4)]
    for ranks, run in enumerate(runs, 1):
        # The last batch of an epoch is so short that some ranks have no sample.
        settings = ["train.steps=8", "train.batch_size=19", "train.precision=fp32"]
        run.train(*SMALL, *options, *settings, ranks=ranks, device=device, job=JOB)
    assert len(runs[0].losses()) == 8
    for run in runs[1:]:
        assert run.losses() == pytest.approx(runs[0].losses(), rel=1e-4)


def test_neither_recomputing_nor_resuming_changes_a_bit(new_run, device):
    whole, recomputed, resumed = new_run(), new_run(), new_run()
    settings = [*SMALL, *EVERY_OPTION, "train.steps=12"]
    whole.train(*settings, job=JOB, device=device)
    recomputed.train(*settings, "layers.encoder.recompute=true", job=JOB, device=device)
    resumed.train(*settings, "train.steps=5", job=JOB, device=device)
    resumed.resume(*settings, "layers.encoder.recompute=true", job=JOB, device=device)
    for run in (recomputed, resumed):
        np.testing.assert_equal(run.state(), whole.state())


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("layers.encoder.full_tail=3", "but there is none"),
        ("layers.encoder.max_length=5", "less than data.max_history"),
        ("layers.encoder.attention_dim=257", "256"),
        ("layers.positioned.positions=0", "positions"),
    ],
)
def test_a_setting_that_cannot_work_names_its_layer(new_run, setting, cause):
    error = the_error(new_run().train(*SMALL, setting, job=JOB, status=2))
    assert setting.split(".")[1] in error
    assert cause in error
