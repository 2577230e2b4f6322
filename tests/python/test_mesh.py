import copy
import pickle

import numpy as np
import pytest
from argument_sweep import sweep

import shoal
from shoal.mesh import (
    DistributedType,
    Distribution,
    OperationDistribution,
    Partial,
    ProcessMesh,
    ReduceType,
    Replicate,
    Shard,
    group_by_size,
)

GRID = ProcessMesh([[0, 1, 2], [3, 4, 5]], ["dp", "mp"])
SQUARE = ProcessMesh([[0, 1], [2, 3]])
PAIR = ProcessMesh([0, 1])
TERMS = Distribution(SQUARE, [Shard(0), Partial()], 2)
ROWS = Distribution(PAIR, [Shard(0)], 2)
WHOLE = Distribution(PAIR, [Replicate()], 1)


def test_a_mesh_shows_its_properties():
    assert (GRID.shape, GRID.ndim, GRID.size, GRID.dim_names) == ((2, 3), 2, 6, ("dp", "mp"))
    assert GRID.process_ids == (0, 1, 2, 3, 4, 5)
    assert str(GRID) == "{shape: [2,3], process_ids: [0,1,2,3,4,5], dim_names: [dp,mp]}"
    assert repr(GRID) == "ProcessMesh([[0, 1, 2], [3, 4, 5]], ['dp', 'mp'])"
    assert SQUARE.dim_names == ("d0", "d1")
    assert [rank in GRID for rank in (5, np.int8(0), 6, -1, 2**70, "0")] == [True, True] + [False] * 4


def test_meshes_are_equal_whatever_their_names():
    alike = {GRID, ProcessMesh(range(6), shape=[2, 3]), ProcessMesh(np.arange(6).reshape(2, 3))}
    assert len(alike) == 1
    assert ProcessMesh(range(6), shape=[3, 2]) != GRID
    assert ProcessMesh([1, 0]) != PAIR


def test_coordinates_come_from_positions():
    shuffled = ProcessMesh([[7, 2, 5], [0, 9, 3]], ["dp", "mp"])
    assert shuffled.coordinate(0) == (1, 0)
    assert shuffled.group(9, 0) == (2, 9)
    assert shuffled.group(9, "mp") == (0, 9, 3)


def test_sub_meshes_drop_their_axis():
    assert [str(one) for one in GRID.sub_meshes()] == [
        "{shape: [3], process_ids: [0,1,2], dim_names: [mp]}",
        "{shape: [3], process_ids: [3,4,5], dim_names: [mp]}",
    ]
    assert [one.process_ids for one in GRID.sub_meshes("mp")] == [(0, 3), (1, 4), (2, 5)]
    assert str(PAIR.sub_meshes()[1]) == "{shape: [1], process_ids: [1], dim_names: [d0]}"


@pytest.mark.parametrize(
    ("mapping", "partials", "placements"),
    [
        ((-1, 0), {}, (Shard(1), Replicate())),
        ((1, 0), {}, (Shard(1), Shard(0))),
        ((0, -1), {1: ReduceType.SUM}, (Shard(0), Partial())),
        ((), {1: ReduceType.MAX, 0: ReduceType.MAX}, (Partial(ReduceType.MAX),) * 2),
    ],
)
def test_mappings_and_placements_say_the_same(mapping, partials, placements):
    assert Distribution.from_dims_mapping(SQUARE, mapping, partials).placements == placements
    placed = Distribution(SQUARE, placements, len(mapping))
    assert (placed.dims_mapping, placed.partial_status) == (mapping, partials)
    assert (placed.partial_dims, placed.ndim) == (tuple(sorted(partials)), len(mapping))
    assert placed.process_mesh == SQUARE


def test_strings():
    assert str(TERMS) == (
        "mesh_shape:[2,2],process_ids:[0,1,2,3],dims_mappings:[0,-1], partial(1,SUM), "
        "placements:[Shard(dim=0), Partial(reduce_type=SUM)]"
    )
    assert str(OperationDistribution(PAIR, [ROWS, WHOLE], [ROWS])) == (
        f"{{mesh:{{shape:[2],process_ids:[0,1]}},operand(0):{{{ROWS}}},operand(1):{{{WHOLE}}},"
        f"result(0):{{{ROWS}}},chunk_id:-1}}"
    )
    for placement in (Replicate(), Shard(1), *map(Partial, ReduceType)):
        assert str(Distribution(PAIR, [placement], 2)).endswith(f"placements:[{placement}]")


@pytest.mark.parametrize(("extent", "pieces"), [(10, [3, 3, 3, 1]), (9, [3, 3, 3, 0]), (5, [2, 2, 1, 0])])
def test_the_last_pieces_are_short(extent, pieces):
    columns = Distribution(ProcessMesh([3, 2, 1, 0]), [Shard(1)], 2)
    assert [columns.local_shape([7, extent], rank) for rank in (3, 2, 1, 0)] == [(7, n) for n in pieces]


def test_a_nested_split_cuts_what_is_left():
    nested = Distribution(SQUARE, [Shard(0), Shard(0)], 1)
    assert [np.arange(5)[nested.local_slices([5], rank)].tolist() for rank in range(4)] == [
        [0, 1],
        [2],
        [3],
        [4],
    ]
    assert nested.dims_mapping == (0,)


def test_a_type_derives_local_shapes_unless_it_has_one():
    derived = DistributedType([5, 4], np.int16, TERMS)
    assert (derived.shape, derived.dtype, derived.distribution) == ((5, 4), "int16", TERMS)
    assert [derived.local_shape(rank) for rank in (1, 2)] == [(3, 4), (2, 4)]
    assert DistributedType([5, 4], "int16", TERMS, [3, 4]).local_shape(2) == (3, 4)


def test_an_operation_keeps_lists_and_absent_entries():
    operation = OperationDistribution(SQUARE, [TERMS, None, [ROWS, WHOLE], []], [ROWS], chunk_id=2)
    assert operation.operands == (TERMS, None, (ROWS, WHOLE), ())
    assert (operation.process_mesh, operation.results, operation.chunk_id) == (SQUARE, (ROWS,), 2)


def test_values_survive_pickling_and_differ_from_each_other():
    values = [
        GRID,
        PAIR,
        Replicate(),
        Shard(0),
        Shard(1),
        Partial(),
        Partial(ReduceType.AVG),
        TERMS,
        ROWS,
        WHOLE,
    ]
    values += [DistributedType([5, 4], "float32", TERMS, local) for local in (None, [3, 4])]
    values += [OperationDistribution(PAIR, [[ROWS], None], [WHOLE], chunk) for chunk in (-1, 0)]
    for index, value in enumerate(values):
        for twin in (pickle.loads(pickle.dumps(value)), copy.deepcopy(value)):
            assert (hash(twin), repr(twin)) == (hash(value), repr(value))
            assert [twin == other for other in values] == [i == index for i in range(len(values))]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ProcessMesh([0, 1, 0]), "rank 0 is in the mesh twice"),
        (lambda: ProcessMesh([]), "at least 1"),
        (lambda: ProcessMesh(range(5), shape=[2, 3]), "cannot hold 5 ranks"),
        (lambda: ProcessMesh([[0, 1]], ["a", "a"]), "two axes"),
        (lambda: GRID.sub_meshes("pp"), "^axis: .*no axis 'pp'"),
        (lambda: GRID.coordinate(6), "^rank: 6 is not in the mesh"),
        (lambda: Distribution(PAIR, [Shard(2)], 2), "^placements: .*no dim 2"),
        (lambda: Distribution(SQUARE, [Shard(0)], 2), "^placements: .*2 axes"),
        (lambda: Distribution(SQUARE, [Partial(), Partial(ReduceType.MAX)], 2), "both SUM and MAX"),
        (lambda: Distribution.from_dims_mapping(SQUARE, [0, 0]), "cannot be both"),
        (lambda: Distribution.from_dims_mapping(SQUARE, [0], {0: ReduceType.SUM}), "cannot be both"),
        (lambda: TERMS.local_shape([4], 0), "^shape: .*2 dims"),
        (lambda: TERMS.local_shape([2**40, 2**40], 0), "^shape: .*too large"),
        (lambda: OperationDistribution(PAIR, [TERMS], []), "operand 0 lies on rank 2"),
        (lambda: group_by_size([], []), "^limits: "),
        (lambda: group_by_size([([-1], "float32")], [1]), r"^values\[0\]"),
    ],
)
def test_what_breaks_a_rule_is_refused(make, message):
    with pytest.raises(shoal.InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("sizes", "limits", "buckets"),
    [
        ([100] * 5, [200], [[0, 1], [2, 3], [4]]),
        ([40, 1000, 40, 40], [100], [[0, 1], [2, 3]]),
        ([100] * 7, [100, 300], [[0], [1, 2, 3], [4, 5, 6]]),
        ([0, 8, 0], [8], [[0, 1], [2]]),
        ([4, 4], [0], [[0], [1]]),
        ([], [1], []),
    ],
)
def test_a_limit_is_a_threshold(sizes, limits, buckets):
    assert group_by_size([np.zeros(size // 4, np.float32) for size in sizes], limits) == buckets
    assert group_by_size([([size // 4], "float32") for size in sizes], limits) == buckets


def test_each_dtype_has_its_own_buckets():
    values = [([50], np.float32), ([5, 10], "float16")] * 3 + [np.zeros(50, np.float32)]
    assert group_by_size(values, [200, 400]) == [[0], [1, 3], [2, 4], [5], [6]]
    assert group_by_size([([1], "complex128"), ([1], "int64"), ([], "complex128")], [17]) == [[0, 2], [1]]
    assert group_by_size([([2**61], "float64")] * 2, [2**62 - 1]) == [[0], [1]]


def test_torch_and_numpy_share_buckets():
    torch = pytest.importorskip("torch")
    values = [torch.zeros(2), ([2], "bfloat16"), np.zeros(2, np.float32), *[([2], torch.bfloat16)] * 2]
    assert group_by_size(values, [12]) == [[0, 2], [1, 3, 4]]
    with pytest.raises(TypeError, match="dense"):
        group_by_size([torch.eye(2).to_sparse()], [1])


@pytest.mark.parametrize(
    ("function", "good"),
    [
        (ProcessMesh, {"process_ids": np.arange(4), "dim_names": ["a", "b"], "shape": np.array([2, 2])}),
        (GRID.coordinate, {"rank": 1}),
        (GRID.group, {"rank": 1, "axis": "mp"}),
        (GRID.sub_meshes, {"axis": 1}),
        (Shard, {"dim": 0}),
        (Partial, {"reduce_type": ReduceType.MIN}),
        (Distribution, {"process_mesh": PAIR, "placements": [Shard(1)], "ndim": 2}),
        (
            Distribution.from_dims_mapping,
            {
                "process_mesh": SQUARE,
                "dims_mapping": np.array([0, -1]),
                "partial_status": {1: ReduceType.AVG},
            },
        ),
        (TERMS.local_shape, {"shape": np.array([5, 4]), "rank": 3}),
        (DistributedType, {"shape": [5, 4], "dtype": "int8", "distribution": TERMS, "local_shape": [3, 4]}),
        (OperationDistribution, {"process_mesh": PAIR, "operands": [ROWS], "results": [], "chunk_id": 0}),
        (group_by_size, {"values": [([3], "int8")], "limits": np.array([4, 8])}),
    ],
)
def test_wrong_arguments_raise(function, good):
    sweep(function, good)
