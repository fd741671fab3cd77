"""The one struct that every kernel takes, declared in Python and checked against the CUDA source.

Each folder of kernels has a `parameters.py`, whose `PARAMETERS` gives a `Struct` for each .cu file.
A launcher packs its arguments with that declaration. The compiler appends the same declaration to
the source as static_asserts, so a kernel whose `struct Parameters` differs does not compile.
"""

import struct
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias


class Scalar(NamedTuple):
    """A C type with no members. It is aligned to its size."""

    kind: Literal["pointer", "integer", "floating", "element"]
    code: str  # in the notation of Python's struct module
    size: int


class CArray(NamedTuple):
    item: "Scalar | Struct"
    length: int


CType: TypeAlias = "Scalar | CArray | Struct"

POINTER = Scalar("pointer", "Q", 8)
INT = Scalar("integer", "i", 4)
LONG_LONG = Scalar("integer", "q", 8)
DOUBLE = Scalar("floating", "d", 8)
# Room for one element of any dtype, given as bytes. The kernel's macros choose its C type.
ELEMENT = Scalar("element", "16s", 16)


class Field(NamedTuple):
    """A scalar at any depth of a struct."""

    path: str  # as C++ spells it, such as "a.data" or "alpha[1]"
    offset: int
    type: Scalar

    def is_within(self, name: str) -> bool:
        return self.path == name or self.path.startswith((f"{name}.", f"{name}["))


class Struct:
    """A C struct. Name its members as the CUDA source does, and in the same order."""

    def __init__(self, **members: CType) -> None:
        self.members = members
        self.fields: list[Field] = []
        end = 0
        for name, c_type in members.items():
            offset = _round_up(end, _alignment_of(c_type))
            self.fields += _fields_of(c_type, name, offset)
            end = offset + _size_of(c_type)
        self.alignment = max(field.type.size for field in self.fields)
        self.size = _round_up(end, self.alignment)


def _round_up(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def _size_of(c_type: CType) -> int:
    return c_type.length * c_type.item.size if isinstance(c_type, CArray) else c_type.size


def _alignment_of(c_type: CType) -> int:
    if isinstance(c_type, CArray):
        return _alignment_of(c_type.item)
    return c_type.alignment if isinstance(c_type, Struct) else c_type.size


def _fields_of(c_type: CType, path: str, offset: int) -> Iterator[Field]:
    if isinstance(c_type, Scalar):
        yield Field(path, offset, c_type)
    elif isinstance(c_type, CArray):
        for index in range(c_type.length):
            yield from _fields_of(
                c_type.item, f"{path}[{index}]", offset + index * c_type.item.size
            )
    else:
        for field in c_type.fields:
            yield Field(f"{path}.{field.path}", offset + field.offset, field.type)


# The Strided of include/matrices.cuh: an address, and strides in elements.
STACK = Struct(data=POINTER, next=LONG_LONG, down=LONG_LONG, across=LONG_LONG)
# The Teams of include/team.cuh.
TEAMS = Struct(
    flag=POINTER, count=LONG_LONG, scratch=POINTER, size_bits=INT, shared_room=INT, scratch_room=INT
)


class Packer:
    """Packs a struct for a launch, where host time counts.

    `per_launch` names the members that each launch gives, in the struct's order. `layout` takes
    their scalars by position. The other members are constant: `constants` packs them once, and
    `layout` takes one bytes object in place of each unbroken run of them.
    """

    def __init__(self, declaration: Struct, *per_launch: str) -> None:
        given: list[Field] = []
        for name in per_launch:
            fields = [field for field in declaration.fields if field.is_within(name)]
            if not fields or (given and fields[0].offset <= given[-1].offset):
                raise ValueError(f"{name} is not a member of the struct, or is out of order.")
            given += fields
        constant = [field for field in declaration.fields if field not in given]

        runs: list[Field] = []
        starts = [0, *(field.offset + field.type.size for field in given)]
        stops = [*(field.offset for field in given), declaration.size]
        for start, stop in zip(starts, stops, strict=True):
            if any(start <= field.offset < stop for field in constant):
                runs.append(Field("", start, Scalar("element", f"{stop - start}s", stop - start)))

        self.layout = _layout_of(given + runs, declaration.size)
        self._runs = [slice(run.offset, run.offset + run.type.size) for run in runs]
        self._constant_layout = _layout_of(constant, declaration.size)
        self._scalar_counts = {
            name: count
            for name in declaration.members
            if (count := sum(field.is_within(name) for field in constant))
        }

    def constants(self, **members: float | tuple[float, ...]) -> tuple[bytes, ...]:
        """Pack the constant members, and return their runs.

        A member that is a struct or an array is given as a flat tuple of its constant scalars.
        """
        scalars = {name: x if isinstance(x, tuple) else (x,) for name, x in members.items()}
        counts = {name: len(values) for name, values in scalars.items()}
        if counts != self._scalar_counts:
            raise ValueError(f"The constant scalars are {self._scalar_counts}, not {counts}.")
        in_order = (value for name in self._scalar_counts for value in scalars[name])
        packed = self._constant_layout.pack(*in_order)
        return tuple(packed[run] for run in self._runs)


def _layout_of(fields: list[Field], size: int) -> struct.Struct:
    """Build the format that puts each field at its offset, with zeros in the rest of `size`."""
    codes, end = "", 0
    for field in sorted(fields, key=lambda field: field.offset):
        codes += "x" * (field.offset - end) + field.type.code
        end = field.offset + field.type.size
    return struct.Struct(codes + "x" * (size - end))


# NVRTC has no <type_traits>. Anything that is not listed here can only be an element.
_KINDS = """
enum class Kind { pointer, integer, floating, element };
template <typename T> constexpr Kind kind_of = Kind::element;
template <typename T> constexpr Kind kind_of<T&> = kind_of<T>;
template <typename T> constexpr Kind kind_of<T*> = Kind::pointer;
template <> constexpr Kind kind_of<int> = Kind::integer;
template <> constexpr Kind kind_of<long long> = Kind::integer;
template <> constexpr Kind kind_of<float> = Kind::floating;
template <> constexpr Kind kind_of<double> = Kind::floating;
"""


def static_checks(declaration: Struct) -> str:
    """Write the C++ that compiles only if `Parameters` is as declared. It adds no machine code."""
    lines = ['#line 1 "checks from parameters.py"', "namespace parameter_checks {", _KINDS]
    for path, offset, (kind, _, size) in declaration.fields:
        member = f"((Parameters*)0)->{path}"
        if kind == "element":
            has_type = f"sizeof({member}) <= {size} && kind_of<decltype({member})> != Kind::pointer"
        else:
            has_type = f"sizeof({member}) == {size} && kind_of<decltype({member})> == Kind::{kind}"
        # NVRTC has no offsetof, and 12.9 has no __builtin_offsetof either.
        has_offset = f"__INTADDR__(&{member}) == {offset}"
        lines += [
            f'static_assert({has_offset}, "Python packs {path} at offset {offset}");',
            f'static_assert({has_type}, "Python packs {path} as {kind} of {size} bytes");',
        ]
    size = declaration.size
    lines.append(f'static_assert(sizeof(Parameters) == {size}, "Python packs {size} bytes");')
    lines.append("__device__ inline void count_members(Parameters& params) {")
    lines += _member_counts(declaration, "params")
    return "\n".join(["", *lines, "}", "}", ""])


def _member_counts(c_type: CType, path: str) -> Iterator[str]:
    """Bind the members of each struct, since one in the padding would change no offset or size."""
    if isinstance(c_type, CArray):
        yield from _member_counts(c_type.item, f"{path}[0]")
    elif isinstance(c_type, Struct):
        names = ", ".join(c_type.members)
        yield f"{{ [[maybe_unused]] auto& [{names}] = {path}; }}  // Python packs only these"
        for name, member in c_type.members.items():
            yield from _member_counts(member, f"{path}.{name}")
