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

    def is_in(self, version: tuple[int, ...], capabilities: Collection[str] = ()) -> bool:
        """Tell if this version of the defect's own library has it."""
        return self.applies({self.library: version}, capabilities)

    def refuse(self, version: tuple[int, ...], capabilities: Collection[str] = ()) -> None:
        """Refuse a call that would meet the defect, if this version of the library has it."""
        if self.is_in(version, capabilities):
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
    "The result is wrong when 2 m n + m passes 2^32 - 1.",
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
LONGEST_SOUND_VECTOR = 3_145_680
LONG_VECTOR = Defect(
    "cuBLAS",
    "gemm and gemv",
    f"A transposed matrix times a vector is wrong when the result has over {LONGEST_SOUND_VECTOR:,}"
    " elements and beta is not 0.",
    (13, 6, 1),
    "gpulinalg splits such a product. Other code must too.",
    since=(13, 6, 0),
    capabilities=("12.0", "12.1"),
)
REFUSED_VECTOR = Defect(
    "cuBLAS",
    "gemm and gemv",
    "A product with m or n = 1 may return CUBLAS_STATUS_NOT_SUPPORTED.",
    (13, 6, 1),
    "Give the vector a second column.",
    since=(13, 5, 1),
)
SHARED_OPERAND = Defect(
    "cuBLAS",
    "gemmStridedBatched",
    "It may read out of bounds when an operand's stride is 0, or its matrices overlap.",
    (13, 7, 0),
    "gpulinalg sends such a batch as plain products, which can be slow. Other code must too.",
    since=(13, 1, 0),
    capabilities=("12.0", "12.1"),
)
LARGE_SYEVD = Defect(
    "cuSOLVER",
    "syevd, sygvd and Xgesvdp",
    "n can be at most 32768. On CUDA 12, users report failures from about n = 25,000.",
    (12, 0, 3),
    "Keep under those sizes.",
)
LARGE_GETRF = Defect(
    "cuSOLVER",
    "cusolverDnXgetrf",
    "The result is wrong when a column's index times lda passes 2^31.",
    (12, 3, 4),
    "Keep such a matrix under 2^31 elements.",
)
MOST_SYTRS_SIDES = 1024
WIDE_SYTRS = Defect(
    "cuSOLVER",
    "cusolverDnXsytrs",
    f"It returns CUSOLVER_STATUS_INVALID_VALUE for over {MOST_SYTRS_SIDES} right sides, and a "
    "later call may fail too. Seen with cuSOLVER 11.7.5 and 12.0.4.",
    (12, 4, 2),
    "gl.lapack splits such a call. Other code must too.",
)
_CHECKED = "gpulinalg checks each result and redoes it. Other code must too."
_PROVED = "gpulinalg proves each of its kernels on a known answer before it uses it."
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
    Defect(
        "cuBLAS",
        "rotmg",
        "The result is wrong when a weight needs rescaling. Seen with cuBLAS 12.9.2.",
        (13, 1, 0),
        "gl.blas has a kernel of its own. Other code must keep weights near 1.",
    ),
    Defect(
        "cuBLAS",
        "cublasCreate and cusolverDnCreate",
        "If the first call finds the GPU full, every later one fails until the process ends. "
        "Seen with cuBLAS 12.9.2.",
        (13, 1, 0),
        "Only gl.raw's create calls and other code can meet it: make handles before the GPU fills.",
    ),
    Defect(
        "cuBLAS",
        "Every routine, and every one of cuSOLVER",
        "If its first call finds the GPU full, later ones can fail until the process ends. "
        "Seen with the driver of CUDA 13.0.",
        None,
        "gpulinalg makes room first. gl.raw and other code must keep 16 MiB free, and 256 MiB for "
        "cusolverDnXgeev before cuSOLVER 12.4.2.",
    ),
    LARGE_SYEVD,
    LARGE_EMULATED_ZGEMM,
    LONG_VECTOR,
    REFUSED_VECTOR,
    SHARED_OPERAND,
    Defect(
        "cuSOLVER",
        "cusolverDnXgetrf",
        "It drops NaNs of the input.",
        (12, 3, 2),
        "gpulinalg looks for them itself. Other code must check the input first.",
    ),
    LARGE_GETRF,
    WIDE_SYTRS,
    Defect(
        "cuBLAS",
        "getrfBatched and getrsBatched",
        "The result is wrong if the square of a complex pivot overflows or underflows.",
        None,
        "gpulinalg solves those matrices again. Other code must scale them first.",
    ),
    Defect(
        "cuSOLVER",
        "sytrf and Xhetrf",
        "They may report success although D has a zero. Seen with cuSOLVER 12.4.2.",
        None,
        "gl.lapack looks at D itself. Other code must too.",
    ),
    Defect(
        "cuSOLVER",
        "laswp",
        "It can write outside the matrix unless k1 and incx are 1. Seen with cuSOLVER 12.4.2.",
        None,
        "gl.lapack converts the pivots to that form. Other code must too.",
    ),
    Defect(
        "cuSOLVER",
        "sytri",
        "It reports success, and writes neither the inverse nor info. Seen with cuSOLVER 12.0.4 "
        "and 12.4.2.",
        None,
        "Only gl.raw and other code can meet it: solve against the identity with sytrs.",
    ),
    Defect(
        "cuSOLVER",
        "potrf",
        "It may report success on NaN input, by users' reports.",
        None,
        "gpulinalg checks that the factor's diagonal is finite. Other code must too.",
    ),
    Defect(
        "cuSOLVER",
        "cusolverDnXgesvdp",
        "It may be inaccurate on ill-conditioned input, and still report no error.",
        None,
        _CHECKED,
    ),
    Defect(
        "cuSOLVER",
        "cusolverDnXsyevd and XsyevBatched",
        "They may report success on wrong or unsorted results, for rank-deficient and graded "
        "input. Seen with cuSOLVER 12.0.4 and 12.4.2.",
        None,
        _CHECKED,
    ),
    Defect(
        "NVRTC",
        "NVRTC",
        "Up to CUDA 13.2 Update 2, it may miscompile nested divergent branches.",
        (13, 3),  # NVRTC's version does not tell the updates apart.
        _PROVED,
        since=(12, 8),
    ),
    Defect(
        "NVRTC",
        "ptxas",
        "Inside a loop, it may take a constant from the register of the loop's counter. "
        "Seen with NVRTC 13.5 and nvcc 13.0.",
        None,
        _PROVED,
        since=(13, 5),
    ),
)
