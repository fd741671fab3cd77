"""tensordot and einsum: the cached plans, and the loop over their steps."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, compute_type
from gpulinalg._base.layout import Shape
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg.einsum import path, steps, subscripts
from gpulinalg._ops.linalg.einsum.direct import Run
from gpulinalg._ops.linalg.einsum.path import Contraction, Search
from gpulinalg._ops.linalg.einsum.subscripts import Labels


@lru_cache(maxsize=1024)
def plan_einsum(text: str, shapes: tuple[Shape, ...], search: Search = "greedy") -> Contraction:
    return path.plan(subscripts.of_einsum(text, shapes), shapes, search)


@lru_cache(maxsize=1024)
def plan_tensordot(
    routine: str, axes: int | tuple[Labels, Labels], a: Shape, b: Shape
) -> Contraction:
    return path.plan(subscripts.of_tensordot(routine, axes, a, b), (a, b))


@lru_cache(maxsize=1024)
def common_type(routine: str, *types: DType) -> DType:
    names = (f"{routine}: operand {at}" for at in range(len(types)))
    return np.result_type(*map(compute_type, names, types))


@lru_cache(maxsize=4096)
def _without_placing(plan: Contraction, dtype: DType, *operands: Any) -> Run | None:
    """Return the whole contraction, if the signatures are of plain views of `dtype` on one device.

    A host array has False for its signature.
    """
    for x in operands:
        if not (x and x.is_computable and x.dtype == dtype and x.backend is operands[0].backend):
            return None
    if len(plan.steps) > 1:
        return partial(_run_steps, plan)
    (step,) = plan.steps
    return steps.prepared(step, *operands)


def _run_steps(plan: Contraction, *operands: View) -> View:
    tensors: list[Any] = list(operands)
    for step in plan.steps:
        taken = [tensors[source] for source in step.sources]
        for source in step.sources:
            tensors[source] = None  # An intermediate is freed as soon as it has been used.
        prepared = steps.prepared(step, *[x.signature or x.find_signature() for x in taken])
        tensors.append(prepared(*taken))
    result: View = tensors[-1]
    return result


def run(routine: str, plan: Contraction, operands: Sequence[Operand], dtype: DType) -> View:
    """Return the result on the device, with its axes stored in whichever order spares a copy.

    If nothing is multiplied or summed, it may be a view of the operand.
    """
    signatures = [type(x) is View and (x.signature or x.find_signature()) for x in operands]
    if whole := _without_placing(plan, dtype, *signatures):
        return whole(*operands)
    backend = common_backend(routine, **{f"operands[{at}]": x for at, x in enumerate(operands)})
    if plan.steps:
        return _run_steps(plan, *[placement.place(backend, x, dtype) for x in operands])
    zeros = device_copy.empty(backend, plan.shape, dtype)
    device_copy.fill(zeros, 0)
    return zeros


def einsum(text: str, operands: Sequence[Operand]) -> Operand:
    plan = plan_einsum(text, tuple([x.shape for x in operands]))
    dtype = common_type("einsum", *[x.dtype for x in operands])
    result = run("einsum", plan, operands, dtype)
    if isinstance(operands[0], View) and result.memory is operands[0].memory:
        result = device_copy.duplicate(result)
    return matrices.deliver(result, None, *operands)


def tensordot(a: Operand, b: Operand, axes: object) -> Operand:
    plan = plan_tensordot("tensordot", subscripts.parse_axes(axes), a.shape, b.shape)
    result = run("tensordot", plan, (a, b), common_type("tensordot", a.dtype, b.dtype))
    return matrices.deliver(result, None, a, b)
