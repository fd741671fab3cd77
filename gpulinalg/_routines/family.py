"""A family of routines, such as ?gemm, and its routine in one type, such as dgemm."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from gpulinalg._base.dtypes import LETTERS, DType
from gpulinalg._routines.parameters import INCREMENT, SIZE, Buffer, Parameter
from gpulinalg._routines.sizes import Size, Values

# What a Fortran function returns: a number of the routine's type, a real one, or an index from 1.
Returned: TypeAlias = Literal["", "scalar", "real", "index"]
# What becomes of the output when alpha is 0 or a sum is empty. The inputs are then not read. It
# is scaled by beta, kept or zeroed, or the routine is run as usual.
WithoutTerms: TypeAlias = Literal["scale", "keep", "zero", "run"]
# The numerical failure that a routine raises for. In LAPACK it is what a positive info means.
Failure: TypeAlias = Literal["", "singular", "indefinite", "no convergence"]


class Rule(NamedTuple):
    """A condition on one argument. Its refusal reads "argument problem. fix."."""

    argument: str
    holds: Callable[[Values], bool]
    problem: str
    fix: str  # in which {name} stands for an argument's value


class Workspace(NamedTuple):
    """A workspace of the Fortran routine. Without a `length`, it is queried and one follows it."""

    element: Literal["same", "real", "integer"]
    length: Size | None = None


class Family:
    """Routines that differ only in their type.

    `names` is a pattern such as "?gemm", or lists the s, d, c and z routines, with "-" for one
    that does not exist. `parameters` are in the reference order, without leading dimensions and
    increments. `summary` opens the docstring.
    """

    standard: Literal["BLAS", "LAPACK"]
    returns: Returned = ""
    failure: Failure = ""
    without_terms: WithoutTerms = "run"

    def __init__(
        self,
        names: str,
        summary: str,
        parameters: Mapping[str, Parameter],
        rules: tuple[Rule, ...],
        quick_return: Callable[[Values], bool] | None,
    ) -> None:
        listed = [names.replace("?", x) for x in LETTERS] if "?" in names else names.split()
        self.routines = {
            dtype: Routine(self, dtype, name)
            for dtype, name in zip(LETTERS.values(), listed, strict=True)
            if name != "-"
        }
        self.summary, self.rules, self._declared = summary, rules, parameters
        # When the reference routine does nothing, though it has an output that is not empty.
        self.quick_return = quick_return

    def __getitem__(self, dtype: DType) -> "Routine":
        return self.routines[dtype]

    def __repr__(self) -> str:
        return " ".join(routine.name for routine in self.routines.values())

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Every argument in the reference order, with leading dimensions and increments."""
        found: dict[str, Parameter] = {}
        for name, kind in self._declared.items():
            found[name] = kind
            if isinstance(kind, Buffer) and (spacing := kind.spacing_of(name)):
                found[spacing] = INCREMENT if kind.storage == "vector" else SIZE
                if kind.is_batched:
                    found[f"stride_{name}"] = SIZE
        return found

    @cached_property
    def buffers(self) -> dict[str, Buffer]:
        return {name: kind for name, kind in self._declared.items() if isinstance(kind, Buffer)}


class Blas(Family):
    """A family that cuBLAS has under the same name, with the same arguments after a handle."""

    standard = "BLAS"

    def __init__(
        self,
        names: str,
        summary: str,
        /,
        *,
        returns: Returned = "",
        without_terms: WithoutTerms | None = None,
        quick_return: Callable[[Values], bool] | None = None,
        is_extension: bool = False,
        failure: Failure = "",
        **parameters: Parameter,
    ) -> None:
        super().__init__(names, summary, parameters, (), quick_return)
        self.returns, self.failure = returns, failure
        self.is_extension = is_extension  # cuBLAS's own, which Fortran libraries lack
        if without_terms:
            self.without_terms = without_terms
        elif "alpha" in parameters:
            self.without_terms = "scale" if "beta" in parameters else "keep"


class Lapack(Family):
    """A family whose Fortran routine takes `workspaces` after these arguments, and then info.

    `cusolver` is the name after "cusolverDn", with "?" for the routine's own. It is empty for a
    family that `_checked` composes from others.
    """

    standard = "LAPACK"

    def __init__(
        self,
        names: str,
        summary: str,
        /,
        *,
        cusolver: str = "",
        since: tuple[int, ...] = (),
        workspaces: tuple[Workspace, ...] = (),
        complex_workspaces: tuple[Workspace, ...] | None = None,
        has_info: bool = True,
        failure: Failure = "",
        rules: tuple[Rule, ...] = (),
        quick_return: Callable[[Values], bool] | None = None,
        **parameters: Parameter,
    ) -> None:
        super().__init__(names, summary, parameters, rules, quick_return)
        self.cusolver, self.has_info, self.failure = cusolver, has_info, failure
        self.since = since  # the first cuSOLVER that has it
        self._workspaces = {"f": workspaces, "c": complex_workspaces or workspaces}

    def workspaces_for(self, dtype: DType) -> tuple[Workspace, ...]:
        return self._workspaces[dtype.kind]


class Routine:
    """One family in one type. There is only one of each, so it hashes by identity."""

    __slots__ = ("dtype", "family", "name")

    def __init__(self, family: Family, dtype: DType, name: str) -> None:
        self.family, self.dtype, self.name = family, dtype, name

    def __repr__(self) -> str:
        return self.name

    @property
    def vendor_name(self) -> str:
        """The name by which C code calls it, such as cublasDgemm or cusolverDnXpotrf."""
        first, *others = self.name.split("_")
        own = first.capitalize() + "".join(word.capitalize() for word in others)
        if isinstance(self.family, Lapack):
            return "cusolverDn" + self.family.cusolver.replace("?", own)
        return "cublas" + own
