"""How an Array shows itself in a notebook."""

from xml.etree import ElementTree

import numpy as np
import pytest

import gpulinalg as gl


def parsed(array):
    return ElementTree.fromstring(array._repr_html_().replace("<br>", " "))


def legend_of(page):
    return page.find(".//svg/../div").text


def test_a_large_array_is_shown_from_a_sample(device):
    x = gl.asarray(np.arange(2_000_000.0).reshape(2000, 1000) % 1009).T
    with gl.profile() as p:
        page = parsed(x)
    assert p.bytes_to_host < 10_000
    text = "".join(page.itertext())
    assert all(
        fact in text for fact in ("(1000, 2000)", "float64", str(device), "F order", "16 MB")
    )
    rows = [[cell.text for cell in row] for row in page.iter("tr")]
    assert rows[1][:3] == ["0", "0", "1000"]
    assert (rows[-1][0], rows[-1][-1]) == ("999", str(1_999_999 % 1009))


def test_the_heat_map_tells_signs_and_nan_apart():
    page = parsed(gl.asarray([[-2, 0], [2, np.nan]]))
    fills = {path.get("d")[:4]: path.get("fill") for path in page.iter("path")}
    assert fills == {"M0 0": "#2166ac", "M1 0": "#f7f7f7", "M0 1": "#b2182b", "M1 1": "#000000"}


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (100,), (2, 9, 9), (0, 2, 2)])
@pytest.mark.parametrize("dtype", ["float32", "complex128", "int64", "uint8", "bool"])
def test_any_array_is_shown(shape, dtype):
    assert f"shape {shape}" in "".join(parsed(gl.zeros(shape, dtype).conj()).itertext())


def test_text_is_escaped(monkeypatch):
    x = gl.ones(2)
    monkeypatch.setattr(x._view.backend, "name", "<script>")
    assert "&lt;script&gt;" in x._repr_html_()


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1)])
@pytest.mark.parametrize(
    ("value", "dtype"),
    [(-75.98398277, "float64"), (0.1234567, "float32"), (1.23456789 - 2j, "complex128")],
)
def test_a_lone_value_shows_all_its_digits(shape, value, dtype):
    assert parsed(gl.full(shape, value, dtype)).find(".//code").text == str(value)


@pytest.mark.parametrize(
    "values",
    [np.arange(300.0) ** 4, -(np.arange(10_000.0).reshape(100, 100) ** 2), np.arange(300) ** 7],
)
def test_the_legend_covers_every_value_shown(values):
    page = parsed(gl.asarray(values, values.dtype))
    cells = [cell.text for cell in page.iter("td") if cell.text not in "⋯⋮"]
    assert legend_of(page).endswith(f" {min(cells, key=float)} to {max(cells, key=float)}")


def test_integers_are_shown_in_full():
    page = parsed(gl.asarray([-(2**63), 2**62 + 1], "int64"))
    assert [cell.text for cell in page.iter("td")] == [str(-(2**63)), str(2**62 + 1)]
    assert legend_of(page) == f"{-(2**63)} to {2**62 + 1}"


def test_a_mask_is_shown_as_true_and_false():
    mask = gl.eye(40) > 0
    page = parsed(mask)
    assert [cell.text for cell in page.iter("td")][:2] == ["True", "False"]
    assert legend_of(page).endswith("red: True")
    assert {path.get("fill") for path in page.iter("path")} == {"#b2182b", "#f7f7f7"}
    assert str(mask).startswith("Array([[ True, False, False, ..., False, False, False],")
    assert parsed(mask.any()).find(".//code").text == "True"
