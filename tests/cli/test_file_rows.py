"""A line of a text that may be a row is read, or refused with its number. None is dropped."""

import pytest

import gpulinalg as gl
from gpulinalg._cli import files

CELLS = [["1.5", "-2", "7"], ["0", "250", "8"], ["3", "4", "9.25"]]
VALUES = [[float(cell) for cell in row] for row in CELLS]
# The lines above the rows, what stands in front of each row, and the separator.
LAYOUTS = {
    "savetxt": (["# S"], ["", "", ""], " "),
    "titled": (["Overlap matrix of benzene (n = 3)"], ["", "", ""], "  "),
    "csv": ([], ["", "", ""], ","),
    "tabs": ([], ["", "", ""], "\t"),
    "header": (["a,b,c"], ["", "", ""], ","),
    "margin": (["Overlap;;;", ";a;b;c"], [";", ";", ";"], ";"),
    "labels": ([], ["p,", "q,", "r,"], ","),
    "named corner": (["name,a,b,c"], ["p,", "q,", "r,"], ","),
    "spaced labels": (["name,a,b,c"], ["C 1s,", "C 2s,", "O 1,"], ","),
    "spaced labels and tabs": (["\tC 1\tC 2\tO 1"], ["C 1\t", "C 2\t", "O 1\t"], "\t"),
    "labels between spaces": (["name a b c"], ["p ", "d(1,2) ", "_r "], " "),
    "elements": ([",Na,Cl,K"], ["Na,", "Cl,", "K,"], ","),
    "orbitals": ([",1s,2s,2p"], ["1s,", "2s,", "2p,"], ","),
    "pandas": ([",0,1,2"], ["0,", "1,", "2,"], ","),
    "pandas with an index": ([",0,1,2"], ["p,", "q,", "r,"], ","),
    "pandas saved twice": (["Unnamed: 0,a,b,c"], ["0,", "1,", "2,"], ","),
    "write.csv": (
        ['"","(Intercept)","x","I(x^2)"'],
        ['"(Intercept)",', '"x",', '"I(x^2)",'],
        ",",
    ),
    "write.csv of numbers": (['"","10","20","30"'], ['"10",', '"20",', '"30",'], ","),
    "write.csv of marks": (['"","#1","% fat","a; b"'], ['"#1",', '"% fat",', '"a; b",'], ","),
    "write.table": (['"V1" "V2" "V3"'], ['"1" ', '"2" ', '"3" '], " "),
    "write.table of spaces": (['"C 1s" "C 2s" "O 1"'], ['"C 1s" ', '"C 2s" ', '"O 1" '], " "),
    "write.table with no header": ([], ['"1" ', '"2" ', '"3" '], " "),
}


@pytest.fixture
def read(tmp_path):
    def read(*lines, **hints):
        path = tmp_path / "matrix"
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return files.read(str(path), files.Hints(**hints))

    return read


def lines_of(layout, cells):
    above, labels, separator = LAYOUTS[layout]
    return above + [label + separator.join(row) for label, row in zip(labels, cells, strict=True)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_matrix(read, layout):
    assert read(*lines_of(layout, CELLS)).values.tolist() == VALUES


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "fault", ["#DIV/0!", "#¡NUM!", "#N/A", "#I/T", "1.5O", "oops", "-", "n/a", "****"]
)
def test_a_damaged_value_is_blamed_wherever_it_is(read, layout, fault):
    for row in range(3):
        for column in range(3):
            cells = [list(values) for values in CELLS]
            cells[row][column] = fault
            with pytest.raises(gl.ArgumentError) as caught:
                read(*lines_of(layout, cells))
            line = len(LAYOUTS[layout][0]) + row + 1
            assert f"line {line}: {fault!r} is not a number" in str(caught.value)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "damaged",
    [["#REF!"] * 3, ["n/a"] * 3, ["x", "y", "1"], ["1"], ["1", "2e"], ["1", "2", "3", "estimated"]],
    ids=" ".join,
)
def test_a_damaged_row_is_refused_wherever_it_is(read, layout, damaged):
    for row in range(3):
        line = len(LAYOUTS[layout][0]) + row + 1
        with pytest.raises(gl.ArgumentError, match=f"line {line}: "):
            read(*lines_of(layout, [*CELLS[:row], damaged, *CELLS[row + 1 :]]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("first,1,0,0/second,0,1,0/third,0,0,1.5O", "line 3: '1.5O' is not a number"),
        ("name,a,b/p,1,x/q,2,y", "line 2: 'x' is not a number"),
        ("name,a,b/p,lost,lost/q,1,5", "line 2: 'lost' is not a number"),
        ("O.5 l.5/1 5", "line 1: 'O.5' is not a number"),
        ("1 2 3/1.5.25 4", "line 2: '1.5.25' is not a number"),
        ("1.5,2/row 3 4", "line 2: 'row 3 4' is not a number"),
        ("p: x 2/q: 3 4", "line 1: 'x' is not a number"),
        ("Oops 2/1 5/3 4", "line 1: 'Oops' is not a number"),
        ("1;2/#YOK;4", "line 2: '#YOK;4' may be a row"),
        ("#Num!,4/1.5,2", "line 1: '#Num!,4' may be a row"),
        (',a,b/"p/p",4,1/q,1,5', "line 2: .*quote is not closed"),
        ("p;oops;0,25/q;1;0,25", "line 1: 'oops' is not a number"),
        ("Matrix 1/0.25,12.5,oops", "line 2: 'oops' is not a number"),
        ("1 2/#### 4", "line 2: '#### 4' may be a row"),
        ('1.5/""/2.5', "line 2: .* may be a row"),
        ("1,5.5/lost,lost", "line 2: 'lost' is not a number"),
        ('"name","a","b"/"p","lost","lost"/"q",1,5', "line 2: 'lost' is not a number"),
        (",a,b/p,,/q,1,5", "line 2: it has 0 values"),
        (",a,b/p,1,5/q,,", "line 3: 'q,,' may be a row"),
        ("p,,/q,1,5", "line 1: 'p,,' may be a row"),
        ("a,b/1.5,2/,/3,4", "line 3: ',' may be a row"),
        (",a,b/#1,4,1/q,1,5", "line 2: '#1,4,1' may be a row"),
        (",a,b/p,4,1/% fat,1,5", "line 3: '% fat,1,5' may be a row"),
        (",a,b/p,4,1/C #2,1,5", "line 3: 'C #2,1,5' may be a row"),
        (",1,2/3,4,5/6,7,8", "line 1: value 1 is missing.*--skip-rows 1 --skip-columns 1"),
        (",-,-/3,4,5/6,7,8", "line 1: value 1 is missing"),
        ('"10","20"/4,1.5/1,5', "line 1: .*may be a row.*--skip-rows 1"),
        ("0 1/1.5 2.5", "line 1: '0 1' could be a header"),
        ("0 1/0 4 1/1 1 5", "line 1: it has 2 values.*--skip-rows 1 --skip-columns 1"),
        ("row1: 1 2/3 4", "line 1: 'row1:' is not a number"),
        ("2 x 2/1 2 3", "line 1: 'x' is not a number"),
        ("1s,4,1/2s,1,5", "line 1: '1s' is not a number.*--skip-columns 1"),
        ("C 1s 4 1/C 2s 1 5", "line 1: '1s' is not a number.*--skip-columns 2"),
        ("x = 1.5/2.5/3.5", "line 1: 'x' is not a number"),
        ("A = 1.5 2/3 4 5/6 7 8", "line 1: 'A' is not a number"),
        ("1.5/####/2.5", "line 2: '####' may be a row"),
        ("\u20ac1.5,\u20ac2/3,4.5", "line 1: '\u20ac1.5' is not a number"),
        ("1 2/\u221e -\u221e", "line 2: '\u221e' is not a number"),
        ("\u20141.5/2/3", "line 1: '\u20141.5' is not a number"),
        ("1.5/2/+-3", "line 3: '\\+-3' is not a number"),
        ("{1.5,/2.5,/}", "line 1: '{1.5' is not a number"),
        ("p,#REF!,1/q,1,5", "line 1: '#REF!' is not a number.*--skip-rows.$"),
        ("C 1,5/C 2,7", "line 1: 'C 1,5' could be .*--decimal"),
    ],
)
def test_what_may_be_a_row_is_refused(read, text, words):
    with pytest.raises(gl.ArgumentError, match=words):
        read(*text.split("/"))


@pytest.mark.parametrize(
    ("text", "hints", "expected"),
    [
        ('"","(Intercept)","x"/"(Intercept)",4,1/"x",1,5', {}, [[4, 1], [1, 5]]),
        ("name,a,b/C 1s,2.5,1/C 2s,0,3.5", {}, [[2.5, 1], [0, 3.5]]),
        (
            "name,a,b/C 1s,2.5,1/C 2s,0,3.5",
            {"skip_rows": 1, "skip_columns": 1},
            [[2.5, 1], [0, 3.5]],
        ),
        ('"";"a.b";"c"/"a.b";2,5;1/"c";0;3,5', {}, [[2.5, 1], [0, 3.5]]),
        ("[,1] [,2]/[1,] 2.5 1/[2,] 0 3.5", {"skip_columns": 1}, [[2.5, 1], [0, 3.5]]),
        ("C 1s 4 1/C 2s 1 5", {"skip_columns": 2}, [[4, 1], [1, 5]]),
        ("C 1s\t4\t1/C 2s\t1\t5", {"skip_columns": 2}, [[4, 1], [1, 5]]),
        ("C 1\t4\t1\t/C 2\t1\t5", {}, [[4, 1], [1, 5]]),
        (",a,b/1,4,1/X,1,5", {}, [[4, 1], [1, 5]]),
        (",a,b/,,/p,4,1/,,/q,1,5", {}, [[4, 1], [1, 5]]),
        ("4,1.5/,/1,5", {"square": True}, [[4, 1.5], [1, 5]]),
        ('"","10","20"/"10",4,Inf/"20",1,5', {}, [[4, float("inf")], [1, 5]]),
        ("# 1 2/p 4 1/q 1 5", {}, [[4, 1], [1, 5]]),
        ("Order: 2/4/1/1/5", {"shape": (2, 2), "order": "F"}, [[4, 1], [1, 5]]),
        ("Loads/1,4.5/2,5.5", {}, [[1, 4.5], [2, 5.5]]),
        ("*** Matrix A ***/4 1/1 5", {}, [[4, 1], [1, 5]]),
        ("# ndims: 2/4 1/1 5", {}, [[4, 1], [1, 5]]),
        ("####/n = 2/4/5/norm = 6.4/####", {}, [[4], [5]]),
        ("E = -75.98/4 1/1 5", {}, [[4, 1], [1, 5]]),
        ("4/1/####/1/5", {"shape": (2, 2), "order": "F"}, [[4, 1], [1, 5]]),
        ("Matrix 1/4/5", {}, [[4], [5]]),
        ("n = 2/p 4 1/q 1 5", {}, [[4, 1], [1, 5]]),
        ("1 2 3 4/Done in 3 seconds", {}, [[1, 2, 3, 4]]),
        ("p 2,5 1/q 0 3,5", {}, [[2.5, 1], [0, 3.5]]),
        (",,a,b/,p,4,1/,q,1,5", {}, [[4, 1], [1, 5]]),
        (",Overlap,/1,2,3/4,5,6", {}, [[1, 2, 3], [4, 5, 6]]),
        ("id,0,1/p,4,1/q,1,5", {"square": True}, [[4, 1], [1, 5]]),
        ("Overlap of order 2/4/1/1/5/END", {"shape": (2, 2), "order": "F"}, [[4, 1], [1, 5]]),
    ],
)
def test_labels_and_titles_are_not_values(read, text, hints, expected):
    assert read(*text.split("/"), **hints).values.tolist() == expected


@pytest.mark.parametrize("title", ["n = 3", "3 x 3", "Overlap matrix 1", "Saved on 2024-01-05"])
def test_a_caption_may_be_as_wide_as_a_row(read, title):
    assert read(title, *lines_of("savetxt", CELLS)).values.tolist() == VALUES


def test_the_notes_say_what_was_skipped_or_doubtful(read):
    assert read("Title", "4,1.5", "# note", "1,5", ",").notes == [
        "Skipped line 1 'Title', line 3 '# note', line 5 ','."
    ]
    assert read("a,b,c", "4,1.5,", "1,5,").notes[0] == "The column 'c' is empty, and was left out."
    assert read("0 1", "4 1", "1 5").notes == [
        "Line 1 is read as a row. For a header, add --skip-rows 1."
    ]
