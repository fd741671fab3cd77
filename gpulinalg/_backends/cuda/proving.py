"""Runs each new kernel's proof (a self-test on this GPU), and records the verdict."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels import catalogue, proofs
from gpulinalg._backends.cuda.kernels.jit import verdicts
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, TrialLoader
from gpulinalg._backends.cuda.runtime.driver import (
    Context,
    beside_captures,
    cu,
    fault_name,
)
from gpulinalg._backends.seam.protocol import Backend, KernelReport
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import DType
from gpulinalg.errors import DeviceError


class ProofRunner:
    """A loader's callback, which returns how a cubin fails its proof, or "" if it passes."""

    def __init__(self, context: Context, new_backend: Callable[[TrialLoader], Backend]) -> None:
        self._context, self._new_backend = context, new_backend

    @cached_property
    def _trial(self) -> tuple[TrialLoader, Backend]:
        candidates = TrialLoader(self._context)
        return candidates, self._new_backend(candidates)

    def __call__(self, program: Program, code: bytes, module: Any) -> str:
        failure = verdicts.recall(code, self._context)
        if failure is None:
            with self._context, tracing.paused(), np.errstate(all="ignore"):
                failure = beside_captures(self._prove, *self._trial, program, code, module)
        return failure

    def _prove(
        self, candidates: TrialLoader, backend: Backend, program: Program, code: bytes, module: Any
    ) -> str:
        """Run the program's proof, and record its verdict."""
        candidates.admit(program, module)
        try:
            failure = proofs.run(program, backend)
        except DeviceError as error:
            # Blame the kernel only if it was handed out. An earlier fault shows in the uploads,
            # which come before that.
            fault = fault_name(cu.cuStreamSynchronize(backend.thread.queue.stream)[0])
            if fault and candidates.has_served(program):
                verdicts.record(program, code, self._context, f"it ended in {fault}")
                error.add_note(f"It came in the proof of {program}, which no later process uses.")
            raise
        finally:
            backend.drop_workspace()
        assert candidates.has_served(program), f"The proof of {program} did not launch it."
        verdicts.record(program, code, self._context, failure)
        return failure


def prove_catalogue(loader: Loader, dtypes: Collection[DType], every_path: bool) -> KernelReport:
    """Load and test one variant of each kernel, and every variant that has failed before.

    With `every_path`, take a variant for each path through each kernel.
    """
    programs = _offered(loader, dtypes)
    programs = programs if every_path else catalogue.one_of_each(programs)
    return _compile_and_prove(loader, [*programs, *verdicts.failed_programs()], lambda *_: None)


def warm(
    loader: Loader, dtypes: Collection[DType], report: Callable[[int, int], None]
) -> KernelReport:
    """Compile and prove the catalogue, and the other variants that most programs meet."""
    usual = [program for dtype in dtypes for program in catalogue.usual_programs(dtype)]
    return _compile_and_prove(loader, [*_offered(loader, dtypes), *usual], report)


def _offered(loader: Loader, dtypes: Collection[DType]) -> list[Program]:
    programs = [program for dtype in dtypes for program in catalogue.array_programs(dtype)]
    if loader.offers_matrix_kernels:
        programs += [program for x in dtypes for program in catalogue.matrix_programs(x)]
    return programs


def _compile_and_prove(
    loader: Loader, programs: list[Program], report: Callable[[int, int], None]
) -> KernelReport:
    # Import here: at the top of the file it would fail in a thread that outlives the main one.
    from concurrent.futures import ThreadPoolExecutor

    programs = list(dict.fromkeys(programs))
    threads = ThreadPoolExecutor()  # NVRTC releases the GIL.
    try:
        compilations = [threads.submit(loader.compile, program) for program in programs]
        # The proofs go one at a time, so that a fault is blamed on the right kernel.
        for done, (program, compilation) in enumerate(zip(programs, compilations, strict=True)):
            report(done, len(programs))
            compilation.result()
            loader.is_usable(program)
    finally:
        threads.shutdown(cancel_futures=True)
    report(len(programs), len(programs))
    return KernelReport(len(programs), sorted(set(loader.obstacles.values())))
