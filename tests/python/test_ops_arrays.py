"""The kinds of arrays that the operations and reshards take."""

import numpy as np
import pytest
from conftest import run_python

import shoal
from shoal import mesh, ops

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0, 1, (5, 12)).astype(np.float32)
TABLE = RANDOM.uniform(0, 1, (4, 12)).astype(np.float32)
OFFSETS = np.array([0, 2, 5])
ALONE = mesh.Distribution(mesh.ProcessMesh([0]), [mesh.Shard(1)], 2)


def every_result(convert, x=X, dtype="float32"):
    """`convert` makes each argument from an array of NumPy."""
    x, table, offsets = convert(x), convert(TABLE[:, : x.shape[1]].copy()), convert(OFFSETS)
    counts = convert(np.arange(x.shape[1]))
    packed = ops.quantize(x, "fp16")
    return [
        ops.add_positions(x, offsets, table),
        *ops.add_positions_backward(x, offsets, table),
        *ops.aux_loss(x, counts),
        ops.aux_loss_backward(2, x, counts),
        ops.dequantize(packed),
        ops.QuantizedLookup([packed], dtype=dtype)(convert(np.array([4, 0, 1, 1, 3])), offsets),
        mesh.gather(mesh.distribute(x, ALONE)),
    ]


def test_torch_gets_tensors_back(device):
    torch = pytest.importorskip("torch")

    def convert(array):
        return torch.tensor(array, device=device, requires_grad=array.dtype == np.float32)

    for found, wanted in zip(every_result(convert), every_result(np.asarray), strict=True):
        assert found.device.type == device
        np.testing.assert_allclose(found.cpu().numpy(), wanted, rtol=1e-5)


def test_cupy_gets_its_arrays_back(device):
    if device == "cpu":
        pytest.skip("CuPy's arrays are on a GPU")
    cupy = pytest.importorskip("cupy")
    for found, wanted in zip(every_result(cupy.asarray), every_result(np.asarray), strict=True):
        np.testing.assert_allclose(found.get(), wanted, rtol=1e-5)


@pytest.mark.parametrize("width", [3, 8, 12])
def test_bfloat16_is_for_gpus(device, width):
    torch = pytest.importorskip("torch")

    def convert(array):
        return torch.tensor(array, device=device, dtype=torch.bfloat16 if array.dtype == np.float32 else None)

    x = X[:, :width].copy()
    if device == "cpu":
        with pytest.raises(TypeError, match="expected float32, found bfloat16"):
            every_result(convert, x)
        return
    results = every_result(convert, x, "bfloat16")
    assert results[0].dtype == results[-1].dtype == results[-2].dtype == torch.bfloat16
    for found, wanted in zip(results, every_result(np.asarray, x), strict=True):
        np.testing.assert_allclose(found.float().cpu().numpy(), wanted, rtol=3e-2)


def test_a_lookup_in_bfloat16_needs_a_library_that_has_it():
    torch = pytest.importorskip("torch")
    lookup = ops.QuantizedLookup([ops.quantize(X, "fp32")], dtype=torch.bfloat16)
    assert torch.equal(lookup(torch.tensor([3]), torch.tensor([0, 1])), torch.tensor(X[3:4]).bfloat16())
    with pytest.raises(TypeError, match=r"^indices: .*bfloat16"):
        lookup([3], [0, 1])


def test_tensors_that_start_anywhere_or_have_gaps(device):
    torch = pytest.importorskip("torch")

    def shifted(array):
        flat = torch.tensor(np.append(array.flat[:1], array), device=device)
        return flat[1:].view(array.shape)

    def spaced(array):
        return torch.tensor(np.repeat(array, 2, axis=-1), device=device)[..., ::2]

    for convert in (shifted, spaced):
        for found, wanted in zip(every_result(convert), every_result(np.asarray), strict=True):
            np.testing.assert_allclose(found.cpu().numpy(), wanted, rtol=1e-5)


def test_arguments_on_two_devices_are_refused(device):
    if device == "cpu":
        pytest.skip("needs a GPU")
    x = pytest.importorskip("torch").tensor(X, device=device)
    with pytest.raises(shoal.InputError, match=r"^position_table: expected an array on cuda"):
        ops.add_positions(x, OFFSETS, TABLE)
    with pytest.raises(shoal.InputError, match=r"^position_table: expected an array on cpu"):
        ops.add_positions(X, OFFSETS, x)
    with pytest.raises(shoal.InputError, match=r"^assignments: expected an array on cuda"):
        ops.aux_loss(x, np.arange(12))
    with pytest.raises(shoal.InputError, match=r"^indices: expected an array on cuda"):
        ops.QuantizedLookup([ops.quantize(x, "int8")])(np.arange(5), OFFSETS)


def test_nothing_is_read_past_the_end_of_an_array():
    run_python("""
        import ctypes, mmap
        import numpy as np
        from test_ops_arrays import X, every_result

        def before_a_closed_page(array):
            pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
            second = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
            assert ctypes.CDLL(None).mprotect(second, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
            last_bytes = pages[mmap.PAGESIZE - array.nbytes : mmap.PAGESIZE]
            placed = last_bytes.view(array.dtype).reshape(array.shape)
            placed[...] = array
            placed.flags.writeable = False
            return placed

        for width in (1, 3, 8, 12):
            x = X[:, :width].copy()
            for found, wanted in zip(every_result(before_a_closed_page, x), every_result(np.asarray, x)):
                assert np.array_equal(found, wanted)
    """)
