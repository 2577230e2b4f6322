"""What each rank runs for test_mesh_reshard.py. All ranks draw the same random numbers."""

import itertools
import math

import numpy as np
import pytest
from on_device import get, put

import shoal
from shoal import mesh
from shoal.mesh import DistributedArray, Distribution, Partial, ProcessMesh, ReduceType, Replicate, Shard

REDUCTIONS = {
    ReduceType.SUM: np.sum,
    ReduceType.MAX: np.max,
    ReduceType.MIN: np.min,
    ReduceType.PRODUCT: np.prod,
    ReduceType.AVG: np.mean,
    ReduceType.ANY: np.max,
    ReduceType.ALL: np.min,
}
SHAPES = [(5, 7), (2, 3), (9, 16), (0, 4), (3,), (), (3, 5, 2)]


def meshes():
    ranks = list(range(shoal.size()))
    found = [ranks, ranks[::-1], ranks[-1:], ranks[len(ranks) // 3 :], [ranks]]
    if len(ranks) == 4:
        found += [[[0, 1], [2, 3]], [[3, 0], [1, 2]], [[[2], [0]], [[3], [1]]], [2, 3], [0, 2]]
    return [ProcessMesh(process_ids) for process_ids in found]


def placements(ndim, reduce_type=ReduceType.SUM):
    return [Replicate(), Partial(reduce_type), *map(Shard, range(ndim))]


def distributions(grid, ndim):
    return [Distribution(grid, one, ndim) for one in itertools.product(placements(ndim), repeat=grid.ndim)]


def piece_of(whole, distribution):
    """This rank's block, worked out without Shoal."""
    if shoal.rank() not in distribution.process_mesh:
        return np.zeros(0, np.float32)
    grid = np.reshape(distribution.process_mesh.process_ids, distribution.process_mesh.shape)
    coordinate = np.argwhere(grid == shoal.rank())[0]
    for placement, parts, place in zip(distribution.placements, grid.shape, coordinate, strict=True):
        if isinstance(placement, Shard):
            most = math.ceil(whole.shape[placement.dim] / parts)
            whole = whole[(slice(None),) * placement.dim + (slice(place * most, (place + 1) * most),)]
    return np.array(whole, np.float32)


def draw(random, device, shape, distribution):
    """A distributed array with other terms on each rank of its partial axes, and its value."""
    grid, axes = distribution.process_mesh, distribution.partial_dims
    reduce_type = next(iter(distribution.partial_status.values()), ReduceType.SUM)
    counts = [grid.shape[axis] for axis in axes]
    low, high = (0, 2) if reduce_type in (ReduceType.ANY, ReduceType.ALL) else (-9, 10)
    terms = random.integers(low, high, (*counts, *shape)).astype(np.float32)
    place = grid.coordinate(shoal.rank()) if shoal.rank() in grid else [0] * grid.ndim
    mine = piece_of(terms[tuple(place[axis] for axis in axes)], distribution)
    whole = REDUCTIONS[reduce_type](terms, axis=tuple(range(len(axes))))
    return DistributedArray(put(device, mine), shape, distribution), np.asarray(whole)


def expect_value(device, array, whole, distribution, story):
    assert (array.shape, array.distribution) == (whole.shape, distribution), story
    checks = [(get(device, mesh.gather(array)), whole)]
    if not distribution.partial_dims:
        checks.append((get(device, array.local), piece_of(whole, distribution)))
    for found, wanted in checks:
        assert found.shape == wanted.shape, story
        assert np.allclose(found, wanted, atol=1e-5), story


def try_reshard(random, device, shape, source, target):
    array, whole = draw(random, device, shape, source)
    expect_value(device, mesh.reshard(array, target), whole, target, f"{shape} from {source} to {target}")


def try_random_pairs(device, count):
    random = np.random.default_rng(shoal.size())
    grids = meshes()

    def pick(choices):
        return choices[random.integers(len(choices))]

    def pick_distribution(ndim):
        grid = pick(grids)
        choices = placements(ndim, pick(list(ReduceType)))
        return Distribution(grid, [pick(choices) for _ in grid.shape], ndim)

    for _ in range(count):
        shape = pick(SHAPES)
        source, target = pick_distribution(len(shape)), pick_distribution(len(shape))
        try_reshard(random, device, shape, source, target)
        whole = np.array(random.integers(0, 2, shape), np.float32)
        expect_value(device, mesh.distribute(put(device, whole), target), whole, target, str(target))


def try_pairs_on_one_mesh(device, step):
    random = np.random.default_rng(0)
    grid = ProcessMesh([[3, 0], [1, 2]] if shoal.size() == 4 else range(shoal.size()))
    for source, target in list(itertools.product(distributions(grid, 2), repeat=2))[::step]:
        try_reshard(random, device, (5, 7), source, target)


def try_backward(device):
    """Each term of a sum gets the whole gradient, and each of an average its share."""
    random = np.random.default_rng(0)
    line = ProcessMesh(range(shoal.size()))
    for placement in (Replicate(), Shard(1), Partial(), Partial(ReduceType.AVG)):
        source = Distribution(line, [placement], 2)
        for arrival in distributions(line, 2):
            gradient, whole = draw(random, device, (2, 3), arrival)
            found = get(device, mesh.reshard_backward(gradient, source).local)
            share = 1 / shoal.size() if placement == Partial(ReduceType.AVG) else 1
            assert np.allclose(found, share * piece_of(whole, source), atol=1e-5), (source, arrival)
    with pytest.raises(shoal.InputError, match=r"^source: .*no backward"):
        mesh.reshard_backward(gradient, Distribution(line, [Partial(ReduceType.MAX)], 2))


def try_backward_by_differences(device):
    """Moves each element of each rank's piece in turn. The loss is linear, so a step of 1 is exact."""
    line = ProcessMesh(range(shoal.size()))
    weights = np.array([2, -3, 5], np.float32)
    gradient = mesh.distribute(put(device, weights), Distribution(line, [Shard(0)], 1))
    for placement in (Shard(0), Partial(), Partial(ReduceType.AVG)):
        source = Distribution(line, [placement], 1)
        found = get(device, mesh.reshard_backward(gradient, source).local)
        for rank in line.process_ids:
            for element in range(source.local_shape([3], rank)[0]):
                piece = np.zeros(found.shape, np.float32)
                if rank == shoal.rank():
                    piece[element] = 1
                loss = weights @ get(device, mesh.gather(DistributedArray(put(device, piece), [3], source)))
                assert rank != shoal.rank() or np.isclose(found[element], loss), (source, element)


def try_disagreements(device):
    """Each is an error on all ranks, after which they can go on."""
    line = ProcessMesh(range(shoal.size()))
    rows, columns = (Distribution(line, [Shard(dim)], 2) for dim in (0, 1))
    whole = np.arange(12, dtype=np.float32).reshape(4, 3)
    array = mesh.distribute(put(device, whole), rows)
    is_odd_one = shoal.rank() == 1
    with pytest.raises(shoal.InputError, match="every rank must make the same calls"):
        mesh.reshard(array, rows if is_odd_one else columns)
    with pytest.raises(shoal.InputError, match="every rank must make the same calls"):
        mesh.distribute(put(device, whole[1:] if is_odd_one else whole), rows)
    with pytest.raises(TypeError if is_odd_one else shoal.InputError, match="distribution: expected"):
        mesh.reshard(array, None if is_odd_one else columns)
    with pytest.raises(TypeError if is_odd_one else shoal.InputError, match="array: expected float32"):
        mesh.distribute(put(device, whole.astype(np.float64) if is_odd_one else whole), rows)
    expect_value(device, mesh.reshard(array, columns), whole, columns, "after the errors")


def try_everything(device):
    # Ranks that share a GPU are slow.
    thinning = 1 if device == "cpu" else 3
    if device == "cuda":
        torch = pytest.importorskip("torch")
        torch.cuda.set_device(shoal.rank() % torch.cuda.device_count())
    try_random_pairs(device, 60 // thinning)
    try_pairs_on_one_mesh(device, thinning)
    try_backward(device)
    try_backward_by_differences(device)
    if shoal.size() > 1:
        try_disagreements(device)
