"""Matrices as people save them."""

import gzip
import io
import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import gpulinalg as gl
from gpulinalg._cli import files

REAL = [[1.5, -2], [0, 250]]
COMPLEX = [[1.5 + 2j, -2j], [0, 250 - 1j]]
BANNER = "%%MatrixMarket matrix "


@pytest.fixture
def read(tmp_path):
    def read(content, **hints):
        path = tmp_path / "matrix"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return files.read(str(path), files.Hints(**hints)).values

    return read


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def short_id(value):
    """Archives hold the time, which must not enter a test's name."""
    return "bytes" if isinstance(value, bytes) else repr(value)[:30]


def npy_header(shape):
    described = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, described)


@pytest.mark.parametrize(
    "content",
    [
        "1.5 -2\n0 250",
        "  1.5\t-2\t\r\n\r\n0\t2.5E+02\r\n\x1a",
        "1.5 -2\r0 250\r",
        "1.5,-2\n0, 250,\n,\n",
        "1.5;-2\n0;250\n",
        "1.5 -2;\n0 250;\n",
        "1,5;-2\n0;2,5e2\n",
        "1,5 -2\n0 250,0\n",
        '"1,5","-2"\n"0","250"\n',
        '"1,5",-2\n0,250\n',
        " 0.15D+01 -0.2d1\n 0.0Q0 0.25+003\n",
        "1.5\u00a0\u22122\n0 250\n",
        "\ufeff1.5 -2\n0 250\n",
        "1.5 -2\n0 250\n".encode("utf-16"),
        "Überlapp\n1.5 -2\n0 250\n".encode("cp1252"),
        "# a\n% b\n! c\n// d\n1.5 -2 # e\n\n0 250 ! f\n",
        "Overlap matrix (n = 2)\n2 x 2\n2024-01-05\n-----\n1.5 -2\n0 250\nend of matrix\n",
        "2\n1.5 -2\n0 250\n",
        "sep=;\nx;y\n1,5;-2\n0;250\n",
        ",0,1\n0,1.5,-2\n1,0,250\n",
        '"","V1","V2"\n"1",1.5,-2\n"2",0,250\n',
        ",x,y\nfirst,1.5,-2\nsecond,0,250\n",
        "V1 V2\n1 1.5 -2\n2 0 250\n",
        ",a,b\n0,1.5,-2\n7,0,250\n",
        "Matrix 1\nSize: 2 2\n\t1.5\t\t-2\n\t0\t\t250\n",
        "Date: 2024-01-05 12:30\n1.5 -2\n0 250\nElapsed: 0.5\n",
        "x,y\nm,kg\n,\n1.5,-2\n0,250\n",
        "p 1.5\t-2\nq 0\t250\n",
        "\u20ac\n1.5 -2\n0 250\n".encode("cp1252"),
        ";1,5;-2\n;0;250\n",
        gzip.compress(b"1.5 -2\n0 250\n"),
        saved(np.savetxt, REAL, header="title"),
        saved(np.save, np.array(REAL, ">f4", order="F")),
        saved(np.savez_compressed, REAL),
        saved(scipy.io.mmwrite, np.array(REAL)),
        saved(scipy.io.mmwrite, scipy.sparse.coo_array(REAL)),
        f"\ufeff{BANNER}array real general\r\n% c\r\n\r\n2 2\r\n1,5\r\n0\r\n-2\r\n0,25D+03\r\n",
    ],
    ids=short_id,
)
def test_the_same_real_matrix(read, content):
    assert read(content).tolist() == REAL


@pytest.mark.parametrize(
    "content",
    [
        "(1.5,2) (0,-2)\n(0,0) (250,-1)\n",
        " ( 0.15D+01, 2.0), (0.,-2.)\n(0,0),(250,-1)\n",
        "(1,5;2);(0;-2)\n(0;0);(250;-1)\n",
        '"(1.5,2)","(0,-2)"\n"(0,0)","(250,-1)"\n',
        "1.5 +2.0i  0 -2i\n0 +0i  250 -1i\n",
        "1.5+2i,-2i\n0,250-1i\n",
        "1.5 + 2.0i   0 - 2i\n0 + 0i  250 - 1i\n",
        saved(np.savetxt, COMPLEX),
        saved(np.savetxt, COMPLEX, delimiter=","),
        saved(scipy.io.mmwrite, np.array(COMPLEX)),
    ],
    ids=short_id,
)
def test_the_same_complex_matrix(read, content):
    assert read(content).tolist() == COMPLEX


@pytest.mark.parametrize(
    ("content", "hints", "expected"),
    [
        ("1.5 0 -2\n250\n", {"shape": (2, 2), "order": "F"}, REAL),
        ("2 2\n1.5 -2 0\n250\n", {"shape": (2, 2), "order": "C"}, REAL),
        ("1.5 0\n-2 250\n", {"shape": (2, 2), "order": "F"}, REAL),
        ("7 7\nid 1 1.5 -2\nid 2 0 250\n", {"skip_rows": 1, "skip_columns": 2}, REAL),
        ("1 2\n3 4\n", {}, [[1, 2], [3, 4]]),
        ("2 2\n1.5 2\n3 4\n", {"skip_rows": 0}, [[2, 2], [1.5, 2], [3, 4]]),
        ("1.5,NA\n-nan(ind),2\n", {}, [[1.5, np.nan], [np.nan, 2]]),
        ("1\u00a0234,5\t2\n", {}, [[1234.5, 2]]),
        (f"{BANNER}array real skew-symmetric\n2 2\n3\n", {}, [[0, -3], [3, 0]]),
        ("(1.5,2) (0,0) (0,\n-2) (250,-1)\n", {"shape": (2, 2), "order": "F"}, COMPLEX),
        ("1., 3*0.5\n", {"shape": (2, 2), "order": "C"}, [[1, 0.5], [0.5, 0.5]]),
        (saved(np.save, [1.5, 0, -2, 250]), {"shape": (2, 2), "order": "F"}, REAL),
        (saved(np.savez, S=REAL, F=COMPLEX), {"key": "F"}, COMPLEX),
        ("1,5\n2,5\n", {"decimal": "comma"}, [[1.5], [2.5]]),
        ("1,5\n2,5\n", {"decimal": "point"}, [[1, 5], [2, 5]]),
        ("1,5\n2,5\n", {"square": True}, [[1, 5], [2, 5]]),
        ("1,234\t2\n", {"decimal": "point"}, [[1234, 2]]),
        ("1.234,5;2\n", {}, [[1234.5, 2]]),
        ('"1,234.5",2\n', {}, [[1234.5, 2]]),
        ("0 1 2\n3 4 5\n", {}, [[0, 1, 2], [3, 4, 5]]),
        ("0,1\n1.5,-2\n0,250\n", {"square": True}, REAL),
        ("1 nan\n", {}, [[1, np.nan]]),
        (f"{BANNER}array real symmetric\n2 2\n1\n2\n3\n", {}, [[1, 2], [2, 3]]),
        (f"{BANNER}coordinate pattern general\n1 2 1\n1 2\n", {}, [[0, 1]]),
        (f"{BANNER}coordinate complex hermitian\n2 2 1\n2 1 0 1\n", {}, [[0, -1j], [1j, 0]]),
    ],
    ids=short_id,
)
def test_other_shapes_and_hints(read, content, hints, expected):
    np.testing.assert_array_equal(read(content, **hints), expected, strict=False)


@pytest.mark.parametrize(
    ("content", "hints", "words"),
    [
        ("1 2 3\n\n4 5\n6 7 8\n", {}, "line 3: it has 2 values, but line 1 has 3.*--shape"),
        ("1 2\n3 x\n4 5\n", {}, "line 2: 'x' is not a number"),
        ("1 2.O 3\n4 5 6\n", {}, "line 1: '2.O' is not a number"),
        ("about 1\t2\t3\n4\t5\t6\n", {}, "line 1: 'about 1' is not a number"),
        ("1 2 3\n4 5 n/a\n", {}, "line 2: 'n/a' is not a number"),
        ("1 2\n#N/A 4\n", {}, "line 2: '#N/A'"),
        ("1 2\n3 50%\n", {}, "line 2: '50%'"),
        ("1 2\n3 1_0\n", {}, "line 2: '1_0'"),
        ("1.0-2.0 3.0\n1 2 3\n", {}, "line 1: .*run together"),
        ("1 2\n3 *****\n", {}, "line 2: .*stars"),
        ("1,2,3\n4,,6\n", {}, "line 2: value 2 is missing"),
        ("1,5\n2,5\n", {}, "line 1: '1,5' could be .*--decimal"),
        ("1,234\t2\n", {}, "line 1: .*thousands"),
        ("0,5;1.234\n", {}, "line 1: .*thousands"),
        ("1,5;2\n2.5;3\n", {}, "line 2: .*differ in their decimal marks"),
        ("2 2\n1.5 2\n3 4\n", {}, "line 1: '2 2' could be a header"),
        ("1 2\n3 4\n", {"shape": (2, 2)}, "--order F"),
        ("1 2\n3 4\n", {"order": "F"}, "Add --shape"),
        ("1,5;2\n#ZAHL!;1\n3;4\n", {}, "line 2: '#ZAHL!'"),
        ("1,5;2\n#####;1\n3;4\n", {}, "line 2: '#####'"),
        ("1.5\t2.5\t\n\t4.5\t5.5\n3.5\t\t6.5\n", {}, "line 2: value 1 is missing"),
        ("1 234,5\t2 345,5\n", {}, "line 1: '1 234,5'"),
        ("1,2,3\n-,-,6.5\n", {}, "line 2: '-'"),
        ("1\n2 3\n4 5 6\n", {}, "write the zeros out"),
        ("1.0-2.0\n3.0-4.0\n", {}, "line 1: .*run together"),
        ("# name: a\n1 2\n# name: b\n3 4\n", {}, "line 1: .*one variable"),
        ("Common scale factor is 1000\n1.5 2\n", {}, "line 1: .*display"),
        ("  1.0e+03 *\n\n1.5 2\n3 4\n", {}, "line 1: "),
        ("0,1\n1.5,2.5\n", {}, "line 1: '0,1' could be a header.*--skip-rows 1"),
        ("# type: diagonal matrix\n1\n2\n", {}, "line 1: '# type: diagonal matrix'"),
        ("# type: range\n1 3 1\n", {}, "line 1: '# type: range'"),
        (f"{BANNER}array real general\n2 1\n(1,2)\n", {}, "line 3: .*complex"),
        ("1 2 3\n4\n", {"shape": (2, 2)}, "--order F"),
        ("1 2 3\n", {"shape": (2, 2), "order": "C"}, "3 values, but 2 x 2 is 4"),
        ("[[1. 2.]\n [3. 4.]]\n", {}, "line 1: .*not a number"),
        ("", {}, "no numbers"),
        ("# nothing\ntitle\n", {}, "no numbers"),
        (np.ones(9).tobytes(), {}, "binary"),
        (pickle.dumps(np.eye(2)), {}, "pickle"),
        (saved(np.save, np.array([[1, None]])), {}, "pickled"),
        (saved(np.savez, np.array([[1, None]])), {}, "pickled"),
        (saved(np.save, np.ones((2, 2, 2))), {}, r"shape \(2, 2, 2\)"),
        (saved(np.save, ["a"]), {}, "<U1"),
        (saved(np.save, REAL)[:-3], {}, "3 more bytes"),
        (saved(np.save, REAL)[:20], {}, "header is damaged"),
        (saved(np.save, REAL), {"shape": (4, 1)}, "says that it is 2 x 2"),
        (saved(np.savez, REAL)[:-30], {}, "damaged"),
        (saved(np.savez, S=REAL, F=REAL), {}, "--key: 'S', 'F'"),
        (saved(scipy.sparse.save_npz, scipy.sparse.coo_array(REAL)), {}, "sparse"),
        (npy_header((10**6, 10**6)), {}, "past the limit of 67,108,864"),
        (gzip.compress(npy_header((10**6, 10**6))), {}, "past the limit"),
        ("999999999999*1.0\n", {}, "line 1: .*past the limit"),
        ("1\n", {"shape": (10**6, 10**6)}, "past the limit"),
        (f"{BANNER}coordinate real general\n999999 999999 0\n", {}, "line 2: .*past the limit"),
        (f"{BANNER}coordinate real general\n2 2 99999999999\n1 1 1\n", {}, "but 1 follow"),
        (f"{BANNER}coordinate real general\n2 2 1\n0 1 1\n", {}, "line 3: the index 0"),
        (f"{BANNER}coordinate real general\n2 2 1\n1 1 1 2\n", {}, "line 3: it has 4 values"),
        (f"{BANNER}array real general\n1 1\n1.5x\n", {}, "line 3: '1.5x'"),
        (f"{BANNER}array quaternion general\n", {}, "line 1: .*banner"),
    ],
    ids=short_id,
)
def test_a_refusal_names_the_line_and_the_cause(read, content, hints, words):
    with pytest.raises(gl.ArgumentError, match=words):
        read(content, **hints)


def octave(kind, rest):
    return f"# Created by Octave 9.2.0\n# name: A\n# type: {kind}\n{rest}\n\n"


@pytest.mark.parametrize(
    ("kind", "rest", "expected"),
    [
        ("matrix", "# rows: 2\n# columns: 2\n 1.5 -2\n 0 250", REAL),
        ("float matrix", "# rows: 2\n# columns: 2\n 1.5 -2\n 0 250", REAL),
        ("complex matrix", "# rows: 2\n# columns: 2\n (1.5,2) (0,-2)\n (0,0) (250,-1)", COMPLEX),
        ("scalar", "3", [[3]]),
    ],
)
def test_octaves_plain_matrices(read, kind, rest, expected):
    assert read(octave(kind, rest)).tolist() == expected


@pytest.mark.parametrize(
    ("kind", "rest"),
    [
        ("diagonal matrix", "# rows: 2\n# columns: 2\n1\n2"),
        ("complex diagonal matrix", "# rows: 2\n# columns: 2\n(1,1)\n(2,0)"),
        ("range", "# base, limit, increment\n1 3 1"),
        ("double_range", "# base, limit, increment\n1 3 1"),
        ("permutation matrix", "# size: 2\n# orient: c\n2\n1"),
        ("sparse matrix", "# nnz: 1\n# rows: 2\n# columns: 2\n1 1 5"),
        ("bool matrix", "# ndims: 2\n 2 2\n 1\n 0\n 0\n 1"),
        ("int32 matrix", "# ndims: 2\n 2 2\n 1\n 0\n 0\n 1"),
        ("string", "# elements: 1\n# length: 2\n12"),
    ],
)
def test_octaves_other_types_are_named(read, kind, rest):
    with pytest.raises(gl.ArgumentError, match=f"line 3: '# type: {kind}'.*Save full"):
        read(octave(kind, rest))


def test_octaves_pages_are_refused(read):
    with pytest.raises(gl.ArgumentError, match="line 4: '# ndims: 3'"):
        read(octave("matrix", "# ndims: 3\n 1 1 2\n 1\n 2"))


def test_a_comment_on_the_type_is_not_octaves(read):
    assert read(saved(np.savetxt, REAL, header="type: overlap")).tolist() == REAL


@pytest.mark.parametrize(
    ("kind", "entries", "expected"),
    [
        ("real general", "1 2 5\n2 2 1\n1 2 0.5", [[0, 5.5], [0, 1]]),
        ("real symmetric", "1 1 5\n2 1 1\n1 1 2", [[7, 1], [1, 0]]),
        ("real symmetric", "1 2 5\n2 2 1\n2 1 5", [[0, 10], [10, 1]]),
        ("real skew-symmetric", "2 1 5\n2 2 0\n2 1 1", [[0, -6], [6, 0]]),
        ("complex hermitian", "2 1 1 2\n2 2 1 0\n2 1 0 1", [[0, 1 - 3j], [1 + 3j, 1]]),
        ("pattern general", "1 2\n2 2\n1 2", [[0, 2], [0, 1]]),
    ],
)
def test_matrix_market_sums_a_repeated_entry(tmp_path, kind, entries, expected):
    path = tmp_path / "a.mtx"
    path.write_text(f"{BANNER}coordinate {kind}\n2 2 3\n{entries}\n")
    _, values, notes = files.read(str(path), files.Hints())
    assert values.tolist() == expected == scipy.io.mmread(path).toarray().tolist()
    assert len(notes) == 1
    assert notes[0].startswith("Line 5 repeats an entry")


def test_matrix_market_with_no_entries(read):
    assert read(f"{BANNER}coordinate real symmetric\n2 2 0\n").tolist() == [[0, 0], [0, 0]]


def test_a_text_file_past_the_limit_is_not_read(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.write(b"1 2\n")
        file.truncate(1 << 32)
    with pytest.raises(gl.ArgumentError, match="256 MiB"):
        files.read(file.name, files.Hints())


@pytest.mark.parametrize("rows", ["1.5,-2.0\n0.0,250.0", "1.0,0.0", "0.30000000000000004,2.5"])
def test_pandas_header_may_be_a_row(read, rows):
    with pytest.raises(gl.ArgumentError, match="line 1: '0,1' could be a header"):
        read(f"0,1\n{rows}\n")
    assert len(read(f"0,1\n{rows}\n", skip_rows=1)) == len(rows.splitlines())


def test_a_last_row_of_formulas_is_refused(read):
    with pytest.raises(gl.ArgumentError, match="line 3"):
        read("1 2\n3 4\n=1+2 =3*4\n")
