"""timing.jsonl and the event files, through a reader that shares nothing with the writer."""

import json
import shutil
import struct
from collections import defaultdict

import numpy as np
import pytest
from conftest import the_error

EVALUATED = ["data.hold_out_validation=true", "eval.every=2", "train.checkpoint_every=2"]


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def records_of(data):
    while data:
        end = 12 + struct.unpack("<Q", data[:8])[0]
        assert data[8:12] == masked_crc32c(data[:8])
        assert data[end : end + 4] == masked_crc32c(data[12:end])
        yield data[12:end]
        data = data[end + 4 :]


def take_varint(data):
    length = next(place for place, byte in enumerate(data) if byte < 128) + 1
    return sum((byte & 127) << 7 * place for place, byte in enumerate(data[:length])), data[length:]


def fields_of(message):
    while message:
        key, message = take_varint(message)
        if key & 7 == 0:
            value, message = take_varint(message)
        else:
            size, message = take_varint(message) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], message)
            value, message = message[:size], message[size:]
        yield key >> 3, value


def event_files(run):
    return sorted((run.folder / "tensorboard").glob("*tfevents*.shoal"))


def events_of(run):
    return [dict(fields_of(record)) for file in event_files(run) for record in records_of(file.read_bytes())]


def scalars_of(run):
    """Every point in the files, with none of the purging that might hide a doubled one."""
    curves = defaultdict(list)
    for event in events_of(run):
        for _, value in fields_of(event.get(5, b"")):
            scalar = dict(fields_of(value))
            curves[scalar[1].decode()].append((event[2], *struct.unpack("<f", scalar[2])))
    return curves


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def assert_logs_agree(run):
    timings = lines_of(run.folder / "timing.jsonl")
    assert [line["step"] for line in timings] == [line["step"] for line in run.lines("train")]
    expected = defaultdict(dict)
    for line in lines_of(run.folder / "metrics.jsonl"):
        for name in line.keys() - {"step", "split"}:
            expected[f"{line['split']}/{name}"][line["step"]] = np.float32(line[name])
    for line in timings:
        expected["train/samples_per_second"][line["step"]] = np.float32(line["samples_per_second"])
    assert scalars_of(run) == {tag: sorted(points.items()) for tag, points in expected.items()}


def test_every_metric_and_the_throughput_over_all_ranks_are_logged(new_run):
    run = new_run()
    run.train("train.steps=5", "train.log_every=2", *EVALUATED, ranks=2)
    assert_logs_agree(run)
    assert {"train/loss", "train/tables.item.rows", "validation/hr@10", "test/mrr"} <= scalars_of(run).keys()
    assert not {"time", "samples_per_second"} & run.lines("train")[0].keys()

    version, start, first, *_ = events_of(run)
    assert (version, start) == ({3: b"brain.Event:2"}, {7: b"\x08\x01"})
    timings = lines_of(run.folder / "timing.jsonl")
    assert list(timings[0]) == ["step", "time", "samples_per_second"]
    assert struct.unpack("<d", first[1]) == (timings[0]["time"],)
    # A rate times its stretch is the stretch's samples, however long it took: here one global batch.
    seconds = timings[2]["time"] - timings[1]["time"]
    assert timings[2]["samples_per_second"] * seconds == pytest.approx(14, abs=0.5)


def test_a_resume_drops_what_came_after_the_checkpoint(new_run):
    run = new_run()
    run.train("train.steps=2", *EVALUATED)
    shutil.copytree(run.folder / "checkpoints", run.folder.with_name("saved"), symlinks=True)
    run.resume("train.steps=5", *EVALUATED)
    (only_file,) = event_files(run)
    timings = lines_of(run.folder / "timing.jsonl")

    # As a kill in the middle of a line of each log leaves them.
    shutil.rmtree(run.folder / "checkpoints")
    run.folder.with_name("saved").rename(run.folder / "checkpoints")
    for log in (only_file, run.folder / "timing.jsonl", run.folder / "metrics.jsonl"):
        log.write_bytes(log.read_bytes()[:-7])
    foreign = only_file.with_name("events.out.tfevents.1.other")
    foreign.write_text("not ours")

    run.resume("train.steps=4", *EVALUATED)
    assert_logs_agree(run)
    assert [step for step, _ in scalars_of(run)["train/loss"]] == [1, 2, 3, 4]
    assert lines_of(run.folder / "timing.jsonl")[:2] == timings[:2]
    # A TensorBoard that is running has its place in the old file, and goes on with the next by name.
    assert [file.stat().st_size > 0 for file in event_files(run)] == [False, True]
    assert event_files(run)[0] == only_file
    assert foreign.read_text() == "not ours"

    before = run.files()
    run.resume("train.steps=4", *EVALUATED)
    assert run.files() == before


def test_a_step_that_is_evaluated_again_has_one_point(new_run):
    run = new_run()
    run.train("train.steps=2")
    run.resume("train.steps=2", "eval.exclude_seen=false")
    assert [line["step"] for line in run.lines("test")] == [2, 2]
    assert_logs_agree(run)


def test_lost_event_files_are_made_again_and_a_foreign_timing_is_refused(new_run):
    run = new_run()
    run.train("train.steps=2")
    contents = event_files(run)[0].read_bytes()
    shutil.rmtree(run.folder / "tensorboard")
    run.resume("train.steps=2")
    assert [file.read_bytes() for file in event_files(run)] == [contents]

    with (run.folder / "timing.jsonl").open("a") as log:
        log.write("a note\n")
    assert "timing.jsonl:3: not a JSON object" in the_error(run.resume("train.steps=3", status=2))
