import numpy as np
import pytest
from argument_sweep import sweep
from on_device import get, golden_cases, put, slopes

import shoal
from shoal import ops

RANDOM = np.random.default_rng(0)
PLAIN = {
    "probabilities": RANDOM.dirichlet(np.ones(5), 7).astype(np.float32),
    "assignments": np.array([4, 0, 7, 1, 2]),
}
TOKEN_MASK = {"token_mask": np.array([1, 1, 0, 0.5, 1, 1, 0], np.float32)}
LONG_MASK = {"dispatch_token_mask": np.array([1, 0] * 6, np.uint8)}
CASES = {
    "plain": PLAIN,
    "rows": PLAIN | {"assignments": RANDOM.integers(0, 3, (9, 5)), "experts": 10},
    "groups": PLAIN | {"grouped": True, "top_k": 5},
    "token mask": PLAIN | TOKEN_MASK,
    "dispatch mask": PLAIN | LONG_MASK,
    "masks of one length": PLAIN | TOKEN_MASK | {"dispatch_token_mask": np.ones(7, np.uint8)},
    "scaled": PLAIN | TOKEN_MASK | LONG_MASK,
    "clipped": PLAIN | {"min_tokens": 20},
    "no tokens": {"probabilities": np.zeros((0, 5), np.float32), "assignments": np.zeros(5, np.int64)},
}


def oracle(arguments):
    """The loss, the count of tokens, the fractions and the scale."""
    probabilities = arguments["probabilities"].astype(np.float64)
    local, dispatched = arguments.get("token_mask"), arguments.get("dispatch_token_mask")
    experts = arguments.get("experts", probabilities.shape[1])
    least = arguments.get("min_tokens", 1e-6)
    count, scale = probabilities.size / experts, 1
    if dispatched is not None:
        count = float(dispatched.sum())
        if local is not None and len(local) != len(dispatched):
            scale = count / max(float(local.sum()), least)
    elif local is not None:
        count = float(local.sum())
    tokens = max(count, least)
    fractions = np.atleast_2d(arguments["assignments"]).sum(axis=0) / tokens
    factor = experts / arguments["top_k"] if arguments.get("grouped") else experts
    return scale * factor * (probabilities.sum(axis=0) / tokens) @ fractions, tokens, fractions, scale


@pytest.mark.parametrize("case", CASES)
def test_forward_follows_the_formulas(device, case):
    result = ops.aux_loss(**put(device, CASES[case]))
    for found, wanted in zip(result, oracle(CASES[case])[:3], strict=True):
        assert tuple(found.shape) == np.shape(wanted)
        np.testing.assert_allclose(get(device, found), wanted, rtol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_backward_matches_finite_differences_without_the_scale(device, case):
    placed = put(device, CASES[case])

    def loss(probabilities):
        return float(ops.aux_loss(**placed | {"probabilities": put(device, probabilities)}).loss)

    wanted = -0.5 * slopes(loss, CASES[case]["probabilities"]) / oracle(CASES[case])[3]
    for gradient in (-0.5, put(device, np.array(-0.5, np.float32))):
        np.testing.assert_allclose(get(device, ops.aux_loss_backward(gradient, **placed)), wanted, atol=2e-5)


def test_a_mask_may_be_of_bool(device):
    arguments = PLAIN | {"dispatch_token_mask": LONG_MASK["dispatch_token_mask"].astype(bool)}
    assert float(ops.aux_loss(**put(device, arguments)).tokens) == 6


def test_reference_vectors(device):
    for title, case in golden_cases("aux_loss.h5"):
        arguments = {
            "probabilities": case["gate_prob"],
            "assignments": case["dispatch_mask"],
            "token_mask": case.get("tokens_mask"),
            "dispatch_token_mask": case.get("dispatch_tokens_mask"),
            "experts": case["num_experts"],
            "top_k": case["moe_k"],
            "grouped": bool(case["use_group"]),
            "min_tokens": case["clip_min"],
        }
        placed = put(device, arguments)
        results = [*ops.aux_loss(**placed), ops.aux_loss_backward(case["grad_l_aux"], **placed)]
        for name, result in zip(["l_aux", "seqlen_float", "ce", "grad_gate_prob"], results, strict=True):
            np.testing.assert_allclose(
                get(device, result), case[name], 1e-5, 1e-12, err_msg=f"{title} {name}"
            )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("assignments", np.array([1, -1, 0, 0, 0])),
        ("assignments", np.full((4, 5), 2**62)),
        ("token_mask", np.full(7, np.nan, np.float32)),
        ("token_mask", np.full(7, -1, np.float32)),
        ("dispatch_token_mask", np.array([0, 2], np.uint8)),
        ("min_tokens", 0),
    ],
)
def test_bad_contents_are_named(device, name, value):
    with pytest.raises(shoal.InputError, match=f"^{name}: "):
        ops.aux_loss(**put(device, PLAIN | {name: value}))


def test_wrong_arguments_raise(device):
    good = CASES["scaled"] | {"experts": 5, "top_k": 1, "grouped": True, "min_tokens": 1e-3}
    sweep(ops.aux_loss, good, device)
    sweep(ops.aux_loss_backward, good | {"gradient": 1.0}, device)
