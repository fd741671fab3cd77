"""Measure gpulinalg beside CuPy, PyTorch, JAX and the vendor's routines, in one run.

Exit status: 0 if every target holds, 1 if one does not, 2 if there is no GPU.
"""

import argparse
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmark import (
    batches,
    beyond,
    checks,
    eigensolver,
    factorisations,
    glue,
    hosts,
    inverses,
    machine,
    opt_in,
    reference_calls,
    report,
    rows,
    small_calls,
    tall_sweep,
)
from benchmark.timing import Row

import gpulinalg as gl

TARGETS = {
    "tall-inner": rows.tall_inner,
    "tall-apply": rows.tall_apply,
    "tall-sweep": tall_sweep.sweep,
    "gemm": rows.large_products,
    "trtri": inverses.small,
    "trtri-sweep": inverses.sweep,
    "trtri-large": inverses.large,
    "host-gemm": hosts.square,
    "host-gemm-sweep": hosts.sweep,
    "host-tall": hosts.tall,
    "transfers": hosts.transfers,
    "small-gemm": small_calls.beside_peers,
    "reference-calls": reference_calls.beside_cupy,
    "small-gemm-sweep": small_calls.sweep,
    "batched-gemm": batches.beside_peers,
    "batched-gemm-sweep": batches.sweep,
    "batched-trtri": inverses.batch,
    "batched-cholesky": factorisations.batch,
    "tall-qr": factorisations.tall_qr,
    "gram-trsm": factorisations.tall_gram_and_solve,
    "block-sweep": factorisations.block_sweep,
    "lobpcg": eigensolver.iteration,
    "factorisations": factorisations.square,
    "cholesky-sweep": factorisations.cholesky_sweep,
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
    "T5-sweep": "trtri-sweep", "T6": "trtri-large", "T7": "host-gemm",
    "T7-sweep": "host-gemm-sweep", "T8": "host-tall", "T9": "small-gemm",
    "T9-sweep": "small-gemm-sweep", "T10": "batched-gemm", "T10-sweep": "batched-gemm-sweep",
    "T11": "batched-trtri", "T11-cholesky": "batched-cholesky", "T12": "tall-qr",
    "T13": "gram-trsm", "T13-sweep": "block-sweep", "T14": "lobpcg", "T15": "factorisations",
    "T15-sweep": "cholesky-sweep", "T16": "out-of-core", "T17": "import",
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
        for name in options.rows:
            for row in TARGETS[name](setting):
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
