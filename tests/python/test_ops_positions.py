import numpy as np
import pytest
from argument_sweep import sweep
from on_device import get, golden_cases, put, slopes

import shoal
from shoal import ops

LENGTHS = [0, 9, 1, 14, 0, 5]
TARGETS = np.array([0, 2, 0, 3, 0, 2])


def plain_arguments(width, lengths=LENGTHS):
    random = np.random.default_rng(width)
    return {
        "x": random.normal(size=(sum(lengths), width)).astype(np.float32),
        "offsets": np.cumsum([0, *lengths]),
        "position_table": random.normal(size=(8, width)).astype(np.float32),
        "alpha": 1.5,
    }


def timed_arguments(width, lengths=LENGTHS):
    random = np.random.default_rng(width + 1)
    return plain_arguments(width, lengths) | {
        "timestamps": 1_700_000_000 + random.integers(0, 4000, sum(lengths)),
        "time_table": random.normal(size=(6, width)).astype(np.float32),
    }


def functions_for(arguments):
    if "timestamps" in arguments:
        return ops.add_timestamp_positions, ops.add_timestamp_positions_backward
    return ops.add_positions, ops.add_positions_backward


def backward_arguments(arguments, gradient):
    return {name: value for name, value in arguments.items() if name != "x"} | {"gradient": gradient}


def bucket_of(gap, arguments):
    increments = max(np.float32(gap), np.float32(1e-6)) / np.float32(arguments.get("increment", 60))
    bucket = np.log(increments) if arguments.get("buckets") == "log" else np.sqrt(increments)
    return min(int(max(bucket, 0)), len(arguments["time_table"]) - 1)


def oracle(arguments):
    y = arguments["alpha"] * arguments["x"].astype(np.float64)
    offsets, table = arguments["offsets"], arguments["position_table"]
    times, contextual = arguments.get("timestamps"), arguments.get("contextual", 0)
    for sample in range(len(offsets) - 1):
        begin, end = offsets[sample : sample + 2]
        targets = arguments["num_targets"][sample] if "num_targets" in arguments else 0
        history = end - begin - targets * (2 if arguments.get("interleave_targets") else 1)
        for i in range(end - begin):
            position = min(i, history)
            if times is not None:
                position = i if i < contextual else contextual + max(history - i, 0)
                now = arguments["query_times"][sample] if "query_times" in arguments else times[end - 1]
                y[begin + i] += arguments["time_table"][bucket_of(now - times[begin + i], arguments)]
            y[begin + i] += table[min(position, len(table) - 1)]
    return y


CASES = {
    "plain": plain_arguments(3),
    "targets": plain_arguments(8) | {"num_targets": TARGETS.astype(np.int32)},
    "interleaved": plain_arguments(4) | {"num_targets": TARGETS, "interleave_targets": True},
    "no tokens": plain_arguments(3, [0, 0]),
    "no sequences": plain_arguments(3, []),
    "timed": timed_arguments(5),
    "context": timed_arguments(8) | {"num_targets": TARGETS, "contextual": 2, "increment": 200},
    "queries": timed_arguments(1) | {"query_times": np.full(6, 1_700_003_000), "buckets": "log"},
    "timed, no tokens": timed_arguments(3, [0]),
}


@pytest.mark.parametrize("case", CASES)
def test_forward_follows_the_formulas(device, case):
    forward, _ = functions_for(CASES[case])
    y = get(device, forward(**put(device, CASES[case])))
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, oracle(CASES[case]), atol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_backward_matches_finite_differences(device, case):
    arguments = CASES[case]
    forward, backward = functions_for(arguments)
    placed = put(device, arguments)
    gradient = np.random.default_rng(1).normal(size=arguments["x"].shape).astype(np.float32)
    gradients = backward(**put(device, backward_arguments(arguments, gradient)))
    names = [name for name in ("x", "position_table", "time_table") if name in arguments]
    for name, found in zip(names, gradients, strict=True):

        def loss(value, name=name):
            return np.sum(get(device, forward(**placed | {name: put(device, value)})) * gradient, dtype=float)

        np.testing.assert_allclose(get(device, found), slopes(loss, arguments[name]), atol=2e-4)


@pytest.mark.parametrize("file", ["position.h5", "timestamp_position.h5"])
def test_reference_vectors(device, file):
    for title, case in golden_cases(file):
        arguments = {name: case.get(name) for name in ("x", "offsets", "alpha", "num_targets")}
        arguments |= {"position_table": case["pos"], "interleave_targets": bool(case["interleave_targets"])}
        if "ts" in case:
            arguments |= {
                "timestamps": case["timestamps"],
                "time_table": case["ts"],
                "query_times": case.get("query_time"),
                "contextual": case["max_contextual_seq_len"],
                "buckets": "log" if case["log_buckets"] else "sqrt",
                "increment": case["increment"],
            }
        forward, backward = functions_for(arguments)
        gradients = backward(**put(device, backward_arguments(arguments, case["d_y"])))
        results = [forward(**put(device, arguments)), *gradients]
        for name, result in zip(["y", "d_x", "d_pos", "d_ts"], results, strict=False):
            tolerance = 1e-5 * np.abs(case[name]).max(initial=0)
            np.testing.assert_allclose(
                get(device, result), case[name], 0, tolerance, err_msg=f"{title} {name}"
            )


def test_offsets_and_targets_may_be_lists(device):
    arguments = CASES["targets"]
    lists = {name: arguments[name].tolist() for name in ("offsets", "num_targets")}
    y = ops.add_positions(**put(device, arguments | lists))
    np.testing.assert_allclose(get(device, y), oracle(arguments), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("offsets", np.array([0, 20, 10, 29]), "entry 2 is less"),
        ("offsets", np.array([0, -1, 29]), "entry 1 is less"),
        ("offsets", np.array([0, 2**32, 29]), "entry 2 is less"),
        ("offsets", np.array([1, 29]), "found 1 to 29"),
        ("offsets", np.array([0, 30]), "found 0 to 30"),
        ("num_targets", np.array([0, 5, 0, 0, 0, 0]), "0 to 4 for sequence 1"),
        ("num_targets", np.array([0, 0, -1, 0, 0, 0]), "found -1"),
        ("position_table", np.zeros((0, 5), np.float32), "rows, found 0"),
        ("time_table", np.zeros((4, 6), np.float32), "shape"),
        ("contextual", 9, "at most the 8 rows"),
        ("increment", 1e-60, "above 0"),
    ],
)
def test_bad_contents_are_named(device, name, value, message):
    arguments = CASES["timed"] | {"interleave_targets": True, name: value}
    with pytest.raises(shoal.InputError, match=f"^{name}: .*{message}"):
        ops.add_timestamp_positions(**put(device, arguments))


@pytest.mark.parametrize("case", ["interleaved", "context", "queries"])
def test_wrong_arguments_raise(device, case):
    forward, backward = functions_for(CASES[case])
    sweep(forward, CASES[case], device)
    sweep(backward, backward_arguments(CASES[case], CASES[case]["x"]), device)
