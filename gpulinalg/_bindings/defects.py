"""Known defects of NVIDIA's libraries, by the library's own version, which is not the toolkit's."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from gpulinalg.errors import ArgumentError


class Defect(NamedTuple):
    library: str
    routine: str
    defect: str
    fixed_in: tuple[int, ...] | None
    workaround: str
    since: tuple[int, ...] = ()
    capabilities: tuple[str, ...] = ()  # of the GPUs that have it, if not all do

    def applies(
        self, versions: Mapping[str, tuple[int, ...]], capabilities: Collection[str]
    ) -> bool:
        version = versions.get(self.library)
        if version is None or version < self.since or (self.fixed_in and version >= self.fixed_in):
            return False
        return not self.capabilities or not set(self.capabilities).isdisjoint(capabilities)

    def refuse(self, version: tuple[int, ...], capabilities: Collection[str] = ()) -> None:
        """For a call that would meet the defect: raises if this version of the library has it."""
        if self.applies({self.library: version}, capabilities):
            raise ArgumentError(
                f"This call needs {self.routine}, which has a known defect in {self.library} "
                f"{'.'.join(map(str, version))}. {self.defect} {self.cure}",
                expected=self.workaround,
            )

    @property
    def cure(self) -> str:
        if self.fixed_in is None:
            return self.workaround
        return f"{self.workaround} {self.library} {'.'.join(map(str, self.fixed_in))} fixes it."


TRTRI_WORKSPACE = Defect(
    "cuSOLVER",
    "cusolverDnXtrtri_bufferSize",
    "The size is too small by the element size, which gives random illegal accesses.",
    (11, 6, 1),
    "gpulinalg corrects it. Other code must multiply it by the element size.",
)
LARGE_EMULATED_ZGEMM = Defect(
    "cuBLAS",
    "Emulated Zgemm and Ztrsm",
    "The result is wrong when m n passes 2^31.",
    (13, 3, 0),
    "Leave CUBLAS_EMULATE_DOUBLE_PRECISION unset.",
    since=(13, 1, 0),
)
ONE_ROW_ZTRMM = Defect(
    "cuBLAS",
    "cublasZtrmm",
    "The result is wrong for m=1 from the right.",
    (13, 0, 0),
    "Use zgemm for that shape.",
    capabilities=("8.9", "12.0", "12.1"),
)
LARGE_SYEVD = Defect(
    "cuSOLVER",
    "syevd and sygvd",
    "n can be at most 32768.",
    (12, 0, 3),
    "Keep to that size.",
)
LARGE_GETRF = Defect(
    "cuSOLVER",
    "cusolverDnXgetrf",
    "The result is wrong when a column's index times lda passes 2^31.",
    (12, 3, 4),
    "Keep such a matrix under 2^31 elements.",
)
DEFECTS = (
    TRTRI_WORKSPACE,
    Defect(
        "cuBLAS",
        "gemm",
        "k=0 may raise a floating-point exception.",
        (12, 6, 0),
        "Only gl.raw and other code can meet it: skip such calls.",
    ),
    ONE_ROW_ZTRMM,
    LARGE_SYEVD,
    LARGE_EMULATED_ZGEMM,
    Defect(
        "cuSOLVER",
        "cusolverDnXgetrf",
        "It drops NaNs of the input.",
        (12, 3, 2),
        "gpulinalg looks for them itself. Other code must check the input first.",
    ),
    LARGE_GETRF,
    Defect(
        "cuSOLVER",
        "potrf",
        "It may report success on NaN input, by users' reports.",
        None,
        "gpulinalg checks that the factor's diagonal is finite. Other code must too.",
    ),
)
