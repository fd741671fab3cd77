"""Measure gpulinalg beside CuPy, PyTorch, JAX and the vendor's routines, in one run.

Exit status: 0 if every target holds, 1 if one does not, 2 if there is no GPU.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmark import (
    batches,
    beyond,
    checks,
    eigensolver,
    factorisations,
    glue,
    host_time,
    hosts,
    inverses,
    large,
    machine,
    opt_in,
    reference_calls,
    report,
    rows,
    small_calls,
    small_matrices,
    speed_map,
    tall_sweep,
    whole_jobs,
)
from benchmark.cells import OPERATIONS
from benchmark.timing import Row

import gpulinalg as gl

TARGETS = {
    "tall-inner": rows.tall_inner,
    "tall-apply": rows.tall_apply,
    "tall-sweep": tall_sweep.sweep,
    "gemm": rows.large_products,
    "trtri": inverses.small,
    "trtri-large": inverses.large,
    "host-gemm": hosts.square,
    "host-gemm-sweep": hosts.sweep,
    "host-tall": hosts.tall,
    "transfers": hosts.transfers,
    "small-gemm": small_calls.beside_peers,
    "reference-calls": reference_calls.beside_cupy,
    "host-time": host_time.beside_peers,
    "resident": host_time.resident,
    "first-call": host_time.first_calls,
    "batched-gemm": batches.beside_peers,
    "batched-trtri": inverses.batch,
    "batched-cholesky": factorisations.batch,
    "tall-qr": factorisations.tall_qr,
    "gram-trsm": factorisations.tall_gram_and_solve,
    "lobpcg": eigensolver.iteration,
    "factorisations": factorisations.square,
    "large": large.beside_peers,
    "batches": small_matrices.batches,
    "small-matrices": small_matrices.single,
    "tall-lstsq": small_matrices.tall_lstsq,
    "jobs": whole_jobs.beside_cupy,
    "map": speed_map.sweep,
    "checks": checks.cost,
    "glue": glue.beside_peers,
    "opt-in": opt_in.beside_vendor,
    "import": rows.import_time,
    "out-of-core": beyond.out_of_core,
    "dask": beyond.two_workers,
}
# Earlier labels, which --rows still accepts.
ALIASES = {
    "T1": "tall-inner", "T2": "tall-apply", "T3": "tall-sweep", "T4": "gemm", "T5": "trtri",
    "T6": "trtri-large", "T7": "host-gemm", "T7-sweep": "host-gemm-sweep", "T8": "host-tall",
    "T9": "small-gemm", "T10": "batched-gemm", "T11": "batched-trtri",
    "T11-cholesky": "batched-cholesky", "T12": "tall-qr", "T13": "gram-trsm", "T14": "lobpcg",
    "T15": "factorisations", "T16": "out-of-core", "T17": "import",
    **{f"{name}-sweep": "map" for name in ("T5", "T9", "T10", "T13", "T15")},
    **{f"{name}-sweep": "map" for name in ("trtri", "small-gemm", "batched-gemm", "block")},
    "cholesky-sweep": "map",
}  # fmt: skip


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows",
        nargs="+",
        type=lambda name: ALIASES.get(name, name),
        choices=TARGETS,
        default=list(TARGETS),
        metavar="ROW",
        help="the rows to measure, by default all: %(choices)s",
    )
    parser.add_argument(
        "--operations",
        nargs="+",
        choices=OPERATIONS,
        default=list(OPERATIONS),
        metavar="NAME",
        help="limit the map to these: %(choices)s",
    )
    parser.add_argument("--seed", type=int, default=0, help="from which the map draws its sizes")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    options = parser.parse_args()
    try:
        device = gl.device("cuda")
    except gl.DeviceError as error:
        print(error, file=sys.stderr)
        return 2
    with device:
        setting = machine.describe()
        results: list[Row] = []
        targets = TARGETS | {
            "map": partial(speed_map.sweep, operations=options.operations, seed=options.seed)
        }
        for name in dict.fromkeys(options.rows):
            for row in targets[name](setting):
                results.append(row)
                print(f"{row.target} {row.job}: {row.speedup:.2f}x", file=sys.stderr, flush=True)
            # After each target, so that a run that is cut short keeps what it has measured.
            if options.json:
                figures = {"machine": setting._asdict(), "rows": [x.as_json() for x in results]}
                options.json.write_text(json.dumps(figures, indent=1))
    report.show(setting, results)
    return 0 if all(row.holds for row in results) else 1


if __name__ == "__main__":
    sys.exit(main())
