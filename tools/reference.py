"""Write docs/reference/api.md from the docstrings, or with --signatures print the public names."""

import argparse
import dataclasses
import enum
import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import gpulinalg as gl  # noqa: E402
from gpulinalg._routines import blas1, blas2, blas3, lapack  # noqa: E402
from gpulinalg._routines.family import Family  # noqa: E402

MODULES = (
    "gpulinalg",
    "gpulinalg.blas",
    "gpulinalg.lapack",
    "gpulinalg.raw",
    "gpulinalg.distributed",
    "gpulinalg.conformance",
    "gpulinalg.conformance.strategies",
    "gpulinalg.conformance.oracles",
)
_RAW_MODULES = ("gpulinalg.raw.cublas", "gpulinalg.raw.cusolver")
_OPERATOR = re.compile(
    r"__(?:[ri]?(?:add|sub|mul|truediv|matmul|pow|and|or)|neg|pos|abs|invert|[gs]etitem|len|iter)__"
)
_PROTOCOL = re.compile(r"__(?:enter|float|complex|int|dlpack\w*|cuda_\w+)__")
_HEAD = """# API reference

`tools/reference.py` writes this page from the docstrings.
The operations share [one set of rules](operations.md#rules).
[BLAS order and raw calls](low-level.md) has the routines of `gl.raw.cublas` and `gl.raw.cusolver`.
[Arrays](arrays.md) and [several machines](../guide/distributed.md) have the operators.
"""


_ROUTINES_HEAD = """# BLAS and LAPACK routines

`tools/reference.py` writes this page from the table in `gpulinalg/_routines/`.
[BLAS order and raw calls](low-level.md) has the rules that they share.
`help(gl.blas.dgbmv)` gives a routine's flags and the size of each of its buffers.
op(A) is A, A^T or A^H, for the flags "N", "T" and "C".
"""
_LEVELS = {
    "gl.blas, level 1": blas1,
    "gl.blas, level 2": blas2,
    "gl.blas, level 3": blas3,
    "gl.lapack": lapack,
}


def _yielded() -> dict[str, type]:
    """Return the classes that users get from a call, and never name."""
    from gpulinalg._api.profile import Call, Copy, Profile
    from gpulinalg._api.resident import Resident
    from gpulinalg._runtime import MemoryInfo

    return {"profile()": Profile, "profile().calls[]": Call, "profile().calls[].copies[]": Copy,
            "resident()": Resident, "memory_info()": MemoryInfo}  # fmt: skip


def _signature(value: Any) -> str:
    """Return a signature without its annotations, which are no part of a call."""
    if isinstance(value, (int, float)):
        return f" = {value + 0}"
    if not callable(value) or isinstance(value, enum.EnumType):
        return ""
    if inspect.isclass(value) and not _is_made_by_users(value):
        return ""
    found = inspect.signature(value)
    kept = [x.replace(annotation=x.empty) for x in found.parameters.values() if x.name != "self"]
    text = str(inspect.Signature(kept))
    return re.sub(r"<class '(\w+)'>", r"\1", text)


def _is_made_by_users(kind: type) -> bool:
    is_ours = inspect.isfunction(kind.__init__) and not dataclasses.is_dataclass(kind)
    return is_ours and "args" not in inspect.signature(kind).parameters


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    fields = getattr(kind, "_fields", None) or getattr(kind, "__dataclass_fields__", ())
    yield from ((name, None) for name in fields if not name.startswith("_"))
    # Array has its members from private base classes.
    bases = (x for x in kind.__mro__ if x is kind or x.__module__.startswith("gpulinalg._array"))
    for name in dict.fromkeys(name for base in bases for name in vars(base)):
        is_public = name[0] != "_" or _OPERATOR.fullmatch(name) or _PROTOCOL.fullmatch(name)
        if is_public and name not in fields:
            yield name, getattr(kind, name)


def _names(module: str) -> Iterator[tuple[str, Any]]:
    loaded = importlib.import_module(module)
    named = ((name, getattr(loaded, name)) for name in sorted(loaded.__all__, key=str.lower))
    yield from ((name, value) for name, value in named if not inspect.ismodule(value))
    if loaded is gl:
        yield from _yielded().items()


def signatures() -> Iterator[str]:
    for module in (*MODULES, *_RAW_MODULES):
        for name, value in _names(module):
            yield f"{module}.{name}{'' if '(' in name else _signature(value)}"
            if inspect.isclass(value) and not isinstance(value, enum.EnumType):
                yield from (f"{module}.{name}.{x}{_signature(y)}" for x, y in _members(value))


def _prose(value: Any) -> str:
    """Return a docstring as Markdown, in which "Args:" and its like become lists."""
    text = inspect.cleandoc(value.__doc__ or "") if callable(value) or _is_property(value) else ""
    text = re.sub(r"\n {8}", " ", text)
    text = re.sub(r"^(Returns:\n.*)\n {4}(?=\S)", r"\1 ", text, flags=re.M)
    return re.sub(r"^ {4}", "- ", re.sub(r"^(\w+:)$", r"\1\n", text, flags=re.M), flags=re.M)


def _is_property(value: Any) -> bool:
    return isinstance(value, property)


def _entry(name: str, value: Any) -> Iterator[str]:
    title = f"What `{name}` gives" if "(" in name else f"`{name}{_signature(value)}`"
    yield f"### {title}\n"
    if prose := _prose(value):
        yield prose + "\n"
    members = _members(value) if inspect.isclass(value) else ()
    if listed := [(x, y) for x, y in members if x[0] != "_"]:
        for member, found in listed:
            summary = " ".join(_prose(found).split())
            yield f"- `.{member}{_signature(found)}`{': ' * bool(summary)}{summary}"
        yield ""


def page() -> str:
    lines = [_HEAD]
    for module in MODULES:
        lines += [f"## {module}\n", f"{inspect.getdoc(importlib.import_module(module))}\n"]
        if module.endswith(("blas", "lapack")):
            lines.append("[The routines](routines.md) are listed on their own page.\n")
            continue
        for name, value in _names(module):
            lines += _entry(name, value)
    return "\n".join(lines)


def routines_page() -> str:
    lines = [_ROUTINES_HEAD]
    for title, module in _LEVELS.items():
        lines += [f"## {title}\n", "| Routines | Arguments | What they do |", "| --- | --- | --- |"]
        for family in filter(lambda value: isinstance(value, Family), vars(module).values()):
            names = " ".join(f"`{routine.name}`" for routine in family.routines.values())
            summary = family.summary.partition("\n")[0].replace("|", "\\|")
            lines.append(f"| {names} | `{', '.join(family.parameters)}` | {summary} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signatures", action="store_true")
    if parser.parse_args().signatures:
        print(*signatures(), sep="\n")
    else:
        (ROOT / "docs" / "reference" / "api.md").write_text(page())
        (ROOT / "docs" / "reference" / "routines.md").write_text(routines_page())
