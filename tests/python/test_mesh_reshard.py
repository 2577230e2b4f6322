import numpy as np
import pytest
from argument_sweep import sweep
from conftest import run_python
from on_device import get, put
from reshard_trials import try_everything

import shoal
from shoal import mesh

ALONE = mesh.ProcessMesh([0])
ROWS = mesh.Distribution(ALONE, [mesh.Shard(0)], 2)
WHOLE = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_without_a_launcher(device):
    try_everything(device)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_under_mpirun(device, ranks):
    if device == "cuda":
        pytest.importorskip("torch")
    script = """
        import sys, shoal, reshard_trials
        assert shoal.size() == int(sys.argv[2])
        reshard_trials.try_everything(sys.argv[1])
    """
    run_python(script, device, ranks, ranks=ranks)


def test_a_result_has_memory_of_its_own(device):
    array = mesh.DistributedArray(put(device, WHOLE.copy()), [2, 3], ROWS)
    result = mesh.reshard(array, ROWS)
    array.local[:] = 0
    assert np.array_equal(get(device, result.local), WHOLE)
    assert (result.shape, result.dtype) == ((2, 3), "float32")


def test_a_piece_is_checked_again_when_it_is_used():
    torch = pytest.importorskip("torch")
    array = mesh.DistributedArray(torch.zeros(2, 3), [2, 3], ROWS)
    array.local.resize_(1, 3)
    with pytest.raises(shoal.InputError, match=r"^array: expected the shape \[2, 3\]"):
        mesh.gather(array)


def test_what_does_not_fit_is_named(device):
    whole = put(device, WHOLE)
    with pytest.raises(shoal.InputError, match=r"^local: expected the shape \[3, 3\] on rank 0"):
        mesh.DistributedArray(whole, [3, 3], ROWS)
    with pytest.raises(shoal.InputError, match=r"^distribution: its mesh has rank 1"):
        mesh.distribute(whole, mesh.Distribution(mesh.ProcessMesh([0, 1]), [mesh.Shard(0)], 2))
    with pytest.raises(shoal.InputError, match=r"^distribution: expected one of 2 dims"):
        mesh.reshard(mesh.distribute(whole, ROWS), mesh.Distribution(ALONE, [mesh.Shard(0)], 1))


def test_wrong_arguments_raise(device):
    array = mesh.distribute(put(device, WHOLE), ROWS)
    sweep(mesh.DistributedArray, {"local": WHOLE, "shape": (2, 3), "distribution": ROWS}, device)
    sweep(mesh.distribute, {"array": WHOLE, "distribution": ROWS}, device)
    sweep(mesh.reshard, {"array": array, "distribution": ROWS}, device)
    sweep(mesh.reshard_backward, {"gradient": array, "source": ROWS}, device)
    sweep(mesh.gather, {"array": array}, device)
