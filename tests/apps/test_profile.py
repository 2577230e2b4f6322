import json
from collections import Counter

import pytest
from test_resume import assert_same_bits


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_profile_has_every_layer_of_every_rank_and_changes_no_bit(new_run, device, ranks):
    plain, run = new_run(), new_run()
    plain.train("train.steps=8", ranks=ranks, device=device)
    done = run.train("train.steps=8", ranks=ranks, device=device, flags=["--profile"])
    assert_same_bits(run, plain)
    assert "profile of steps 5 to 8" in done.stderr

    events = json.loads((run.folder / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert all(-1 <= span["args"]["own_us"] <= span["dur"] + 1 for span in spans)
    steps = Counter(span["pid"] for span in spans if span["cat"] == "step")
    assert steps == dict.fromkeys(range(1, (ranks or 1) + 1), 4)
    found = {(span["cat"], span["name"]) for span in spans}
    assert {
        ("forward", "loss"),
        ("backward", "loss"),
        ("tables", "update rows"),
        ("input", "next batch"),
    } <= found
    if ranks:
        assert (
            ("wait", "an all-to-all") if device == "cpu" else ("collective", "an NCCL all-to-all")
        ) in found
    for kind, name in found:
        assert f"  {kind:<10}  {name}\n" in done.stderr
