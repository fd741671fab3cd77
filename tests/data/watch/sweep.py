"""Calls every form that has checks, on the kit's cases. Run it under `gpulinalg watch`.

With the stand-in, whose functions all call `hook`, the CPU device computes the results. Its
argument can then be "short", for a buffer that lacks an element, or "wrong", for a wrong result.
"""

import ctypes
import itertools
import sys
from random import Random

import numpy as np

import gpulinalg as gl
from gpulinalg._backends.cuda.vendor.flags import codes_of
from gpulinalg._bindings.cusolver import DATA_TYPES
from gpulinalg._routines import ROUTINES, blas1, lapack
from gpulinalg._routines.parameters import Flag, Scalar
from gpulinalg._watch.forms import TRMM_INTO_C, all_forms, table_name
from gpulinalg.conformance._engine import routines
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.table import layouts

MODE, COUNT, *FILES = sys.argv[1:]
LIBRARIES = [ctypes.CDLL(file, ctypes.RTLD_GLOBAL) for file in FILES]
C = ctypes.CDLL(None)  # Here the preloaded library comes first.
IS_STAND_IN = hasattr(C, "stand_in_hook")
IS_CUBLAS_12 = any("libcublas.so.12" in file for file in FILES)
OPTIONS = Options.of("sweep", None, False, False, matrices_only=False, skip_empty=MODE != "right")
SIZES = ("m", "n", "k", "nrhs")


def handle_from(create):
    handle = ctypes.c_void_p()
    assert C[create](ctypes.byref(handle)) == 0
    return handle.value


def write(address, array):
    data = np.ascontiguousarray(array)
    assert not C.cudaMemcpy(
        ctypes.c_void_p(address), ctypes.c_void_p(data.ctypes.data), ctypes.c_size_t(data.nbytes), 4
    )


def upload(array):
    address = ctypes.c_void_p()
    assert C.cudaMalloc(ctypes.byref(address), ctypes.c_size_t(max(array.nbytes, 1))) == 0
    allocated.append(address)
    write(address.value, array)
    return address.value


def cases_of(routine):
    plan = routines.ROUTINES[routine.name].family.plan(OPTIONS)
    for picks in itertools.islice(plan.deal(Random(routine.name)), int(COUNT)):
        picks |= {x: picks[x] and picks[x] % 19 + 2 for x in SIZES if x in picks}
        picks |= {x: "roomy" for x in picks if x.endswith(" form")} | {"stretched": ""}
        if MODE != "right":
            picks |= {x: 1 for x in picks if x.startswith("inc") or x == "alpha"}
            picks["kind"] = plan.menu["kind"][0]  # An ill-conditioned one can hide an error.
        # cuSOLVER has no wide gesvd, cuBLAS no backward nrm2, and laswp has a known defect.
        if routine.family is lapack.GESVD:
            picks["n"], picks["m"] = sorted((picks["m"], picks["n"]))
        if routine.family in (blas1.NRM2, lapack.LASWP):
            picks |= {"incx": 1, "k1": 1, "steps": (1, 1)}
        if routine.family is blas1.ROTMG and IS_CUBLAS_12:  # Its rescaling has one too.
            picks["kind"] = "normal"
        yield plan.build(picks)


def c_values(form, routine, given):
    """Return the arguments by the table's names, with every buffer on the device."""
    values = {"handle": HANDLES[form.library.name], "params": None, "algo": -1}
    types = {table_name(name): kind for name, kind in form.parameters.items()}
    for name, kind in routine.family.parameters.items():
        value = given[name]
        if isinstance(kind, Flag):
            is_letter = types.get(name) and types[name].spelling.endswith("char")
            value = ord(value) if is_letter else codes_of(kind, routine.dtype)[value]
        elif isinstance(kind, Scalar) and types[name].ctype is None:
            parts = np.array([value], routine.dtype).view(np.finfo(routine.dtype).dtype)
            fields = [(f"x{at}", np.ctypeslib.as_ctypes_type(parts.dtype)) for at in (0, 1)]
            by_value = type("Value", (ctypes.Structure,), {"_fields_": fields[: len(parts)]})
            value = by_value(*parts)
        elif isinstance(kind, Scalar):
            value = upload(np.array(value, kind.dtype_for(routine.dtype)))
        elif name in routine.family.buffers:
            if name == "ipiv":
                width = np.int32 if types[name].target == "int" else np.int64
                given[name] = value = value.astype(width)
            if name == "wr":
                value = np.concatenate([value[: given["n"]], given["wi"]])
            values[f"{name}type"] = values[f"datatype{name}"] = DATA_TYPES.get(value.dtype)
            value = upload(value[: shortened(routine, name, given)])
        values[name] = value
    if "wr" in values:
        values |= {"w": values["wr"], "datatypew": values["datatypewr"]}
        values["wi"] = values["w"] + given["n"] * routine.dtype.itemsize
    wide = np.finfo(routine.dtype).bits == 64
    values["computetype"] = (70 if wide else 68) if "algo" in types else DATA_TYPES[routine.dtype]
    values |= {"info": upload(np.array(77, np.int32)), "result": upload(np.zeros(2)), "rwork": None}
    return values


def shortened(routine, name, given):
    if MODE == "short" and name == next(iter(routine.family.buffers)):
        return layouts.extent_of(name, routine.family.buffers[name], given) - 1
    return None


def call(symbol, parameters, values, family):
    function = C[symbol]
    given = [values[table_name(name, family)] for name in parameters]
    kinds = zip(parameters.values(), given, strict=True)
    function.argtypes = [kind.ctype or type(value) for kind, value in kinds]
    return function(*given)


def add_workspaces(form, routine, values):
    names = [table_name(form.parameters[name].sized_by) for name in form.workspaces]
    sizes = {name: ctypes.c_size_t() for name in names}
    asked = values | {name: ctypes.addressof(size) for name, size in sizes.items()}
    call(form.query.symbol, form.query.parameters, asked, routine.family)
    for name, (size_name, size) in zip(form.workspaces, sizes.items(), strict=True):
        kind = form.parameters[name]
        room = np.zeros(size.value, np.uint8 if kind.target == "void" else routine.dtype)
        kept.append(room)
        values[size_name] = size.value
        values[table_name(name)] = room.ctypes.data if kind.role == "host" else upload(room)


def compute_on_cpu(routine, case, given, values):
    """Do what the stand-in's function does not."""
    arguments = case.lay_out()
    returned = routines.ROUTINES[routine.name].ours(*arguments.values())
    outputs = {x: arguments[x] for x, kind in routine.family.buffers.items() if kind.intent != "in"}
    if returned is not None:
        types = {int: np.int64, float: np.finfo(routine.dtype).dtype, complex: routine.dtype}
        outputs["result"] = np.array([returned], types[type(returned)])
    for name, output in outputs.items():
        if MODE == "wrong" and name != "ipiv":
            output = output * 3 + 1
        if name == "ipiv":
            output = output.astype(given[name].dtype)
        length = given["n"] if name in ("wr", "wi") else None
        write(values["c" if "trmm" in routine.name else name], output[:length])
    write(values["info"], np.zeros(1, np.int32))


def run(form, routine, case):
    given = dict(case.arguments)
    values = c_values(form, routine, given)
    if form.routines[routine.dtype].family is TRMM_INTO_C:
        values |= {"c": upload(given["b"]), "ldc": given["ldb"]}
    if form.query:
        add_workspaces(form, routine, values)
    if IS_STAND_IN:
        hook = ctypes.CFUNCTYPE(None)(lambda: compute_on_cpu(routine, case, given, values))
        C.stand_in_hook(hook)
    call(form.symbol, form.parameters, values, routine.family)
    while allocated:
        C.cudaFree(allocated.pop())
    kept.clear()


allocated, kept = [], []
HANDLES = {"cublas": handle_from("cublasCreate_v2"), "cusolver": handle_from("cusolverDnCreate")}
C.cublasSetPointerMode_v2(ctypes.c_void_p(HANDLES["cublas"]), 1)
C.cublasInit()
with gl.device("cpu"), np.errstate(all="ignore"):
    for form in all_forms():
        if any(hasattr(library, form.symbol) for library in LIBRARIES):
            for routine in (ROUTINES[x.name] for x in form.routines.values()):
                for case in cases_of(routine):
                    run(form, routine, case)
