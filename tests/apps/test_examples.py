"""The example jobs on rows, as a rule with nothing set but their files."""

import json
import random

import pytest
from conftest import EXAMPLES, near, shoal, write_criteo, write_rows

ON_CRITEO = ["criteo_dcn", "criteo_dlrm", "criteo_deepfm", "criteo_wide_deep"]
ON_RATINGS = {
    "din": ("grouped_auc", 0.8),
    "two_towers": ("hr@10", 0.1),
    "several_tasks": ("liked.auc", 0.8),
    "several_tasks_mmoe": ("liked.auc", 0.8),
    "several_tasks_ple": ("liked.auc", 0.8),
}


def write_choices(path, count, seed):
    """Users keep to the items of one of ten tastes, and like the even ones."""
    generator = random.Random(seed)
    rows = []
    for _ in range(count):
        user = generator.randrange(50)
        item, *history = (10 * (user % 10) + generator.randrange(10) for _ in range(generator.randint(1, 6)))
        rating = generator.choice([3, 4, 5, 5, 5] if item % 2 == 0 else [1, 2, 2, 3, 3])
        past, weight = "|".join(map(str, history)), generator.choice([0.5, 1, 2])
        rows.append((int(rating >= 4), f"u{user}", item, past, f"t{item // 10}|all", rating, weight))
    return write_rows(path, rows, "label,user,item,history,tags,rating,weight")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    return {
        write: [
            write(folder / f"{write.__name__}{seed}", count, seed) for seed, count in enumerate([2600, 500])
        ]
        for write in (write_criteo, write_choices)
    }


def train(name, data, out, device="cpu", ranks=None, settings=()):
    sets = [f"--set=data.train={data[0]}", f"--set=data.test={data[1]}", f"--device={device}"]
    sets += [f"--set={setting}" for setting in settings]
    return json.loads(shoal("train", EXAMPLES / f"{name}.toml", "--out", out, *sets, ranks=ranks).stdout)


def test_every_example_on_rows_is_listed():
    on_rows = {path.stem for path in EXAMPLES.glob("*.toml") if 'kind = "rows"' in path.read_text()}
    assert on_rows == {"minimal", "criteo_dcn_large", *ON_CRITEO, *ON_RATINGS}


@pytest.mark.parametrize("name", ON_CRITEO)
def test_a_criteo_example_learns(files, tmp_path, name, device):
    result = train(name, files[write_criteo], tmp_path / "run", device)
    assert result["auc"] > 0.75
    if (name, device) == ("criteo_dcn", "cpu"):
        spread = train(name, files[write_criteo], tmp_path / "spread", ranks=3)
        assert spread == near(result, rel=1e-3)


def test_the_large_example_learns_when_cut_to_size(files, tmp_path, device):
    smaller = ["tables.ids.dim=8", "layers.crossed.rank=16", "layers.top.dims=[32, 1]", "train.batch_size=32"]
    settings = [*smaller, "optimizer.warmup_steps=0", "optimizer.learning_rate=0.02"]
    result = train("criteo_dcn_large", files[write_criteo], tmp_path / "run", device, settings=settings)
    assert result["auc"] > 0.75


@pytest.mark.parametrize("name", ON_RATINGS)
def test_an_example_on_ratings_learns(files, tmp_path, name, device):
    metric, least = ON_RATINGS[name]
    assert train(name, files[write_choices], tmp_path / "run", device)[metric] > least
