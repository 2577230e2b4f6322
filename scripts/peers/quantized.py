"""Times FBGEMM's CPU inference tables: the peer of `shoal bench quantized-int8 quantized-int4 --device cpu`.

FBGEMM runs a call on the calling thread, so Shoal gets one too. With --check, it also exports a small model
at every precision, loads the file's rows into FBGEMM, and compares the sums with those of `shoal predict`.
Needs `pip install torch==2.11.0 fbgemm-gpu-cpu==1.6.0 numpy h5py`. Prints a line of JSON for each precision.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch
from common import keep_freed_memory, positive, summary, time_shoal
from fbgemm_gpu.split_embedding_configs import SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_inference import IntNBitTableBatchedEmbeddingBagsCodegen
from torch import Tensor

TABLES = 4
ROWS = 1 << 22
DIM = 128
SAMPLES = 8192
BAG = 20
ROTATION = 4

MINIMAL = Path(__file__).resolve().parents[2] / "apps" / "examples" / "minimal.toml"


def make_tables(
    count: int, rows: int, dim: int, precision: str, **settings: object
) -> IntNBitTableBatchedEmbeddingBagsCodegen:
    spec = ("", rows, dim, SparseType(precision), EmbeddingLocation.HOST)
    tables = IntNBitTableBatchedEmbeddingBagsCodegen([spec] * count, device="cpu", **settings)
    tables.initialize_weights()
    return tables


def table_bytes(tables: IntNBitTableBatchedEmbeddingBagsCodegen) -> list[Tensor]:
    return [rows for rows, _ in tables.split_embedding_weights(split_scale_shifts=False)]


def time_precision(precision: str, rounds: int, shoal: str | None) -> dict[str, object]:
    tables = make_tables(TABLES, ROWS, DIM, precision, output_dtype=SparseType.FP16)
    for rows in table_bytes(tables):
        rows.view(-1, 4096, rows.shape[1])[:] = torch.randint(256, (4096, rows.shape[1]), dtype=torch.uint8)
        rows[:, :4] = torch.tensor([0.01, -0.5], dtype=torch.float16).view(torch.uint8)
    offsets = BAG * torch.arange(TABLES * SAMPLES + 1, dtype=torch.int32)
    batches = torch.randint(ROWS, (ROTATION, TABLES * SAMPLES * BAG), dtype=torch.int32)
    times: list[float] = []
    shoal_times = []
    for _ in range(rounds):
        for call in range(4 * ROTATION):
            start = time.perf_counter()
            tables(batches[call % ROTATION], offsets)
            times += [1000 * (time.perf_counter() - start)] if call >= ROTATION else []
        if shoal:
            shoal_times.append(time_shoal(shoal, f"quantized-{precision}", "cpu", 1))
    return {"name": f"quantized-{precision}", "device": "cpu", "threads": 1, **summary(times, shoal_times)}


def sums_in_fbgemm(model: Path, precision: str, bags: list[list[int]]) -> Tensor:
    with h5py.File(model) as file:
        table = file["tables/id"]
        fp8 = {key: int(table.attrs[key]) for key in ("fp8_exponent_bits", "fp8_exponent_bias")}
        row_of = {int(key): row for row, key in enumerate(table["ids"][()])}
        dim = int(table.attrs["dim"])
        tables = make_tables(1, len(row_of), dim, precision, output_dtype=SparseType.FP32, **fp8)
        table_bytes(tables)[0].copy_(torch.from_numpy(table["rows"][()]))
    indices = torch.tensor([row_of[key] for bag in bags for key in bag], dtype=torch.int32)
    offsets = torch.tensor([0, *map(len, bags)]).cumsum(0).to(torch.int32)
    return tables(indices, offsets)


def check(shoal: str, folder: Path) -> None:
    def run(*arguments: object) -> str:
        command = [shoal, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    generator = random.Random(1)
    bags = [[generator.randrange(500) for _ in range(generator.randrange(30))] for _ in range(1000)]
    data, model = folder / "rows.csv", folder / "model.h5"
    data.write_text("label,id\n" + "".join(f"{len(bag) % 2},{'|'.join(map(str, bag))}\n" for bag in bags))
    keys = [f"data.train={data}", "tables.id.dim=48", 'data.columns.id={type="id_list", separator="|"}']
    run("train", MINIMAL, "--out", folder / "run", *(f"--set={key}" for key in keys))
    for precision in ("fp32", "fp16", "fp8", "int8", "int4", "int2"):
        run("export", folder / "run", model, "--precision", precision, "--outputs", "embedded")
        ours = np.loadtxt(run("predict", model, data, "--device", "cpu").splitlines()[1:], delimiter=",")
        error = float(
            np.abs(sums_in_fbgemm(model, precision, bags).numpy() - ours).max() / np.abs(ours).max()
        )
        print(json.dumps({"name": f"same-sums-{precision}", "largest_difference": error}))
        if not error < 1e-5:
            sys.exit(f"FBGEMM makes other sums of the {precision} rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each side gets")
    parser.add_argument("--shoal", metavar="PROGRAM", help="also time this shoal, and print the ratio")
    parser.add_argument("--check", action="store_true", help="compare sums first; needs --shoal")
    arguments = parser.parse_args()
    if arguments.check and not arguments.shoal:
        parser.error("--check needs --shoal")

    torch.set_num_threads(1)
    torch.manual_seed(1)
    keep_freed_memory()
    if arguments.check:
        with tempfile.TemporaryDirectory() as folder:
            check(arguments.shoal, Path(folder))
    for precision in ("int8", "int4"):
        print(json.dumps(time_precision(precision, arguments.rounds, arguments.shoal)))


if __name__ == "__main__":
    main()
