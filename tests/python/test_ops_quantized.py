import warnings

import numpy as np
import pytest
from argument_sweep import sweep
from on_device import get, golden_cases, put

import shoal
from shoal import ops

PRECISIONS = {0: "fp32", 1: "fp16", 2: "int8", 3: "int4", 4: "int2", 6: "fp8"}
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.uniform(-1, 1, (6, 12)).astype(np.float32)
REMAP = np.array([3, -1, 0, 5, -1, 1, 2, 4])
INDICES = np.array([5, 0, -1, 3, 7, 1, 2, 4, 4, 0, 1])
OFFSETS = np.array([1, 3, 3, 6, 8, 9, 11])
WEIGHTS = RANDOM.normal(size=len(INDICES)).astype(np.float32)


def table_of(device, values=VALUES, precision="int8", **options):
    return ops.quantize(put(device, values), precision, **put(device, options))


def oracle(tables, remaps, weights, pooling):
    samples = (len(OFFSETS) - 1) // len(tables)
    unpooled = np.zeros((len(INDICES), tables[0].shape[1]))
    pooled = [np.zeros((samples, table.shape[1])) for table in tables]
    for bag in range(len(OFFSETS) - 1):
        feature, sample = divmod(bag, samples)
        positions = range(OFFSETS[bag], OFFSETS[bag + 1])
        for position in positions:
            row = INDICES[position]
            if row >= 0 and remaps[feature] is not None:
                row = remaps[feature][row]
            if row >= 0 and pooling == "none":
                unpooled[position] = tables[feature][row]
            elif row >= 0:
                divisor = len(positions) if pooling == "mean" else 1
                pooled[feature][sample] += weights[position] * tables[feature][row] / divisor
    return unpooled if pooling == "none" else np.hstack(pooled)


@pytest.mark.parametrize(
    ("precision", "row_bytes", "error"),
    [
        ("fp32", 48, 0),
        ("fp16", 24, 2**-11),
        ("fp8", 12, 2**-5),
        ("int8", 16, 1 / 255 + 1e-3),
        ("int4", 10, 1 / 15 + 1e-3),
        ("int2", 7, 1 / 3 + 1e-3),
    ],
)
def test_rows_come_back_within_half_a_step(device, precision, row_bytes, error):
    table = table_of(device, precision=precision)
    assert (get(device, table.rows).shape, table.dim) == ((6, row_bytes), 12)
    assert np.abs(get(device, ops.dequantize(table)) - VALUES).max() <= error


def test_a_table_of_several_blocks(device):
    values = np.arange(70 * 2**16, dtype=np.float32).reshape(70, -1)
    table = table_of(device, values, "fp32")
    assert np.array_equal(get(device, ops.dequantize(table)), values)
    found = ops.QuantizedLookup([table])(put(device, np.array([69, 1])), put(device, np.array([0, 1, 2])))
    assert np.array_equal(get(device, found), values[[69, 1]])
    values[66, 3] = np.inf
    with pytest.raises(shoal.InputError, match=r"^values: in row 66, a value is not finite"):
        table_of(device, values, "fp32")


@pytest.mark.parametrize("precision", PRECISIONS.values())
@pytest.mark.parametrize("pooling", ["sum", "mean", "none"])
def test_lookups_follow_the_formulas(device, precision, pooling):
    second = VALUES[::-1] if pooling == "none" else VALUES[::-1, :3]
    tables = [table_of(device, second, "int8"), table_of(device, VALUES, precision, remap=REMAP)]
    rows = [get(device, ops.dequantize(tables[number])) for number in (1, 1, 0)]
    for remaps, weights, index_type in [("array", None, np.int32), ("hash", WEIGHTS, np.int64)]:
        lookup = ops.QuantizedLookup(tables, feature_tables=[1, 1, 0], pooling=pooling, remaps=remaps)
        call = [put(device, array) for array in (INDICES.astype(index_type), OFFSETS, weights)]
        wanted = oracle(rows, [REMAP, REMAP, None], np.ones(11) if weights is None else weights, pooling)
        np.testing.assert_allclose(get(device, lookup(*call)), wanted, atol=1e-5)


def test_a_lookup_keeps_its_own_copy(device):
    table = table_of(device, precision="fp32")
    lookup = ops.QuantizedLookup([table], dtype=np.float16)
    table.rows[:] = 0
    found = lookup(put(device, np.array([2])), put(device, np.array([0, 1])))
    assert np.array_equal(get(device, found), VALUES[2:3].astype(np.float16))


@pytest.mark.parametrize(("offsets", "shape"), [([0], (0, 12)), ([0, 0, 0], (2, 12))])
def test_no_indices_give_zeros(device, offsets, shape):
    lookup = ops.QuantizedLookup([table_of(device)])
    found = lookup(put(device, np.zeros(0, np.int64)), put(device, np.array(offsets)))
    assert np.array_equal(get(device, found), np.zeros(shape))


@pytest.mark.parametrize(
    ("name", "indices", "offsets", "repairs", "bags"),
    [
        ("indices", [1, 6, -2], [0, 1, 3], 2, [[1], [0, 0]]),
        ("offsets", [1, 2, 3], [-5, 2, 9], 2, [[1, 2], [3]]),
        ("offsets", [1, 2, 3], [2, 1, 3], 1, [[], [3]]),
    ],
)
def test_bounds_modes(device, name, indices, offsets, repairs, bags):
    tables = [table_of(device, precision="fp32")]
    call = put(device, np.array(indices)), put(device, np.array(offsets))
    wanted = [VALUES[bag].sum(axis=0) for bag in bags]
    strict = ops.QuantizedLookup(tables)
    with pytest.raises(shoal.InputError, match=f"^{name}: "):
        strict(*call)
    assert np.array_equal(get(device, strict(*put(device, np.array([[1, -1], [0, 2]])))), VALUES[1:2])
    with pytest.warns(ops.BoundsWarning, match=f"^{name}: ") as caught:
        found = ops.QuantizedLookup(tables, bounds="warning")(*call)
    assert caught.pop(ops.BoundsWarning).message.count == repairs
    np.testing.assert_allclose(get(device, found), wanted, atol=1e-6)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ops.BoundsWarning)
        found = ops.QuantizedLookup(tables, bounds="ignore")(*call)
    np.testing.assert_allclose(get(device, found), wanted, atol=1e-6)
    assert get(device, call[0]).tolist() == indices
    assert get(device, call[1]).tolist() == offsets


def test_what_does_not_fit_is_named(device):
    with pytest.raises(shoal.InputError, match=r"^values: 3 columns of int4"):
        table_of(device, VALUES[:, :3], "int4")
    with pytest.raises(shoal.InputError, match=r"^rows: no row of fp32 has 6 bytes"):
        ops.QuantizedTable(put(device, np.zeros((2, 6), np.uint8)), "fp32")
    with pytest.raises(shoal.InputError, match=r"^tables\[0\].remap: .*found -2"):
        ops.QuantizedLookup([table_of(device, remap=np.array([0, -2]))])
    with pytest.raises(shoal.InputError, match=r"^bounds: "):
        ops.QuantizedLookup([table_of(device)], bounds="none")
    with pytest.raises(shoal.InputError, match=r"^feature_tables: no feature reads table 0"):
        ops.QuantizedLookup([table_of(device)] * 2, feature_tables=[1])
    with pytest.raises(shoal.InputError, match=r"^tables: .*one dim"):
        ops.QuantizedLookup([table_of(device), table_of(device, VALUES[:, :4])], pooling="none")


def fp8_of(case):
    return {name: case[name] for name in ("fp8_exponent_bits", "fp8_exponent_bias")}


def check_reference_lookup(device, title, case):
    tables = [
        table_of(device, case[f"table_{k}"], PRECISIONS[code], remap=case.get(f"remap_{k}"), **fp8_of(case))
        for k, code in enumerate(case["formats"])
    ]
    lookup = ops.QuantizedLookup(
        tables,
        feature_tables=case["feature_table"],
        pooling=["sum", "mean", "none"][case["pooling"]],
        dtype=["float32", "float16"][case["output_dtype"]],
        bounds=["fatal", "warning", "ignore", "fatal"][case["bounds_mode"]],
        remaps="hash" if case["remap_kind"] == 2 else "array",
    )
    call = [put(device, case.get(name)) for name in ("indices", "offsets", "weights")]
    if case["expect_error"]:
        with pytest.raises(shoal.InputError):
            lookup(*call)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = get(device, lookup(*call)).astype(np.float32)
    repairs = sum(one.message.count for one in caught if one.category is ops.BoundsWarning)
    assert repairs == case["warnings"], title
    np.testing.assert_allclose(found, case["expected"], case["rtol"], case["atol"], err_msg=title)


def test_reference_vectors(device):
    checked = set()
    for title, case in golden_cases("quantized.h5"):
        if case["kind"] == 0:
            rows = get(
                device, table_of(device, case["table"], PRECISIONS[case["format"]], **fp8_of(case)).rows
            )
            assert np.array_equal(rows, case["packed"][:, : rows.shape[1]]), title
            checked.add("packing")
        elif case["kind"] == 1 and case["output_dtype"] in (0, 1):
            check_reference_lookup(device, title, case)
            checked.add("lookups")
    assert len(checked) == 2


def test_wrong_arguments_raise(device):
    fp8 = {"fp8_exponent_bits": 4, "fp8_exponent_bias": 7}
    sweep(ops.quantize, {"values": VALUES, "precision": "int4", "remap": REMAP} | fp8, device)
    table = table_of(device, remap=REMAP)
    sweep(ops.QuantizedTable, {"rows": get(device, table.rows), "precision": "int8"} | fp8, device)
    sweep(ops.dequantize, {"table": table}, device)
    settings = {"pooling": "sum", "dtype": "float16", "bounds": "fatal", "remaps": "hash"}
    sweep(ops.QuantizedLookup, {"tables": [table], "feature_tables": [0, 0]} | settings, device)
    call = {"indices": INDICES, "offsets": OFFSETS, "weights": WEIGHTS}
    for pooling, bounds in [("mean", "fatal"), ("sum", "ignore"), ("none", "ignore")]:
        sweep(
            ops.QuantizedLookup([table], feature_tables=[0, 0], pooling=pooling, bounds=bounds), call, device
        )


@pytest.mark.parametrize("remaps", ["array", "hash"])
def test_wrong_remaps_raise_or_are_repaired(device, remaps):
    def look_up(remap):
        table = ops.quantize(put(device, VALUES), "int8", remap=remap)
        lookup = ops.QuantizedLookup([table], bounds="ignore", remaps=remaps)
        assert np.isfinite(
            get(device, lookup(put(device, np.arange(8)), put(device, np.array([0, 8]))))
        ).all()

    sweep(look_up, {"remap": REMAP}, device)
