"""Vector arithmetic for kernels, written as Python and emitted as portable LLVM.

A function marked `@emitted` runs once, while its caller compiles. Its arguments stand for
run-time values (`Value`, `Array`), and each operation on them emits one instruction. Python loops
therefore unroll, and Python `if` chooses at compile time; `Code` has the run-time forms of both.
A `Spec` is an ordinary object that is known at compile time, such as a metric's formula.

Nothing is fused or reassociated unless the code asks for it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox

from nearkin.kernels.codegen.halves import HALF
from nearkin.kernels.codegen.machine import has_feature

BIT, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()

# A field of a named tuple that is a NumPy array in Python and in kernels, and an `Array` in here.
type Buffer = Any


def _bits(kind: Any) -> int:
    return {F32: 32, F64: 64}.get(kind) or kind.width


def _suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return kind.intrinsic_name


def _operator(on_integers: str, on_floats: str = "") -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        left, right = self._align(other)
        instruction = getattr(self.code.builder, on_floats if self.is_float else on_integers)
        return Value(self.code, instruction(left.ir, right.ir))

    return apply


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        left, right = self._align(other)
        builder = self.code.builder
        compare = builder.fcmp_ordered if self.is_float else builder.icmp_signed
        return Value(self.code, compare(symbol, left.ir, right.ir))

    return apply


class Value:
    """A run-time number or vector. Numbers spread to match vectors; integers count as signed.

    Every comparison with NaN is false, `differs` included.
    """

    def __init__(self, code: Code, value: Any) -> None:
        self.code, self.ir = code, value
        self.lanes: int = getattr(value.type, "count", 0)
        self.kind = value.type.element if self.lanes else value.type
        self.is_float = self.kind in (F32, F64)

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __truediv__ = _operator("sub", "fsub"), _operator("sdiv", "fdiv")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __neg__(self) -> Value:
        return Value(self.code, self.code.builder.fneg(self.ir))

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.apply("fabs") if self.is_float else self.maximum(0 - self)

    def __bool__(self) -> bool:
        raise TypeError("a run-time value cannot steer Python; use `where` or `Code.when`")

    def __getitem__(self, lanes: int | slice) -> Value:
        if isinstance(lanes, int):
            return Value(self.code, self.code.builder.extract_element(self.ir, I32(lanes)))
        return self.shuffle(range(self.lanes)[lanes])

    @property
    def bits(self) -> int:
        return self.lanes * _bits(self.kind)

    def _shaped(self, kind: Any) -> Any:
        return ir.VectorType(kind, self.lanes) if self.lanes else kind

    def _align(self, other: Operand) -> tuple[Value, Value]:
        if not isinstance(other, Value):
            return self, self.like(other)
        lanes = max(self.lanes, other.lanes)
        return self.spread(lanes), other.spread(lanes)

    def like(self, number: float) -> Value:
        """Return a constant of this value's type."""
        return self.code.constant(number, self.kind, self.lanes)

    def spread(self, lanes: int) -> Value:
        """Repeat a number in every lane."""
        if self.lanes == lanes:
            return self
        empty = ir.VectorType(self.kind, 1)(None)
        single = Value(self.code, self.code.builder.insert_element(empty, self.ir, I32(0)))
        return single.shuffle([0] * lanes)

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Pick lanes by number; those of `other` are numbered after this value's."""
        picks = ir.VectorType(I32, len(lanes))(list(lanes))
        second = self if other is None else other
        return Value(self.code, self.code.builder.shuffle_vector(self.ir, second.ir, picks))

    def to(self, kind: Any, signed: bool = True) -> Value:
        """Convert each lane to another type."""
        if kind == self.kind:
            return self
        signed = signed and _bits(self.kind) > 1
        wider = _bits(kind) > _bits(self.kind)
        if kind in (F32, F64):
            from_integer = "sitofp" if signed else "uitofp"
            name = ("fpext" if wider else "fptrunc") if self.is_float else from_integer
        else:
            extend = "sext" if signed else "zext"
            name = "fptosi" if self.is_float else extend if wider else "trunc"
        return Value(self.code, getattr(self.code.builder, name)(self.ir, self._shaped(kind)))

    def view(self, kind: Any) -> Value:
        """Read the same bits as another type."""
        lanes = self.bits // _bits(kind)
        target = ir.VectorType(kind, lanes) if self.lanes else kind
        return Value(self.code, self.code.builder.bitcast(self.ir, target))

    def apply(self, name: str, *others: Operand) -> Value:
        """Call one of LLVM's lane-by-lane functions, such as sqrt, rint or umax."""
        arguments = [self, *(self._align(other)[1] for other in others)]
        return self.code.call(f"llvm.{name}.{_suffix(self.ir.type)}", self.ir.type, *arguments)

    def times_plus(self, factor: Operand, addend: Operand) -> Value:
        """Multiply and add, fused if the processor can: for bounds, never for distances."""
        return self.apply("fmuladd", factor, addend)

    def where(self, chosen: Value, otherwise: Operand) -> Value:
        """Choose lane by lane, with this value as the condition."""
        left, right = chosen.spread(max(self.lanes, chosen.lanes))._align(otherwise)
        return Value(self.code, self.code.builder.select(self.ir, left.ir, right.ir))

    def maximum(self, other: Operand) -> Value:
        return (self > other).where(self, other)

    def minimum(self, other: Operand) -> Value:
        return (self < other).where(self, other)

    def fold(self, combine: Callable[[Value, Value], Value], lanes: int = 1) -> Value:
        """Combine the two halves, again and again, down to a number or to `lanes` lanes."""
        value = self
        while value.lanes > lanes:
            value = combine(value[: value.lanes // 2], value[value.lanes // 2 :])
        return value[0] if lanes == 1 else value

    def mask(self) -> Value:
        """Turn a vector of conditions into an int64 with one bit for each lane."""
        return Value(self.code, self.code.builder.bitcast(self.ir, ir.IntType(self.lanes))).to(
            I64, signed=False
        )

    def spill(self) -> Array:
        """Copy the lanes to the stack, where a run-time index can reach them."""
        slot = cgutils.alloca_once_value(self.code.builder, self.ir)
        data = self.code.builder.bitcast(slot, self.kind.as_pointer())
        return Array(self.code, data, [self.code.constant(self.lanes)], signed=True)


Operand = Value | float


class Array:
    """A C-contiguous array. Indexing gives a row or, in one dimension, an element."""

    def __init__(self, code: Code, data: Any, shape: Sequence[Value], signed: bool) -> None:
        self.code, self._data, self.shape, self.signed = code, data, shape, signed
        self.kind = data.type.pointee
        self.per_cache_line = 512 // _bits(self.kind)

    def _address(self, index: Value | int, kind: Any) -> Any:
        offset = index.to(I64).ir if isinstance(index, Value) else I64(index)
        builder = self.code.builder
        return builder.bitcast(builder.gep(self._data, [offset]), kind.as_pointer())

    def __getitem__(self, index: Value | int) -> Any:
        if len(self.shape) == 1:
            return self.load(index)
        for length in self.shape[1:]:
            index = length * (index.to(I64) if isinstance(index, Value) else index)
        return type(self)(self.code, self._address(index, self.kind), self.shape[1:], self.signed)

    def after(self, start: Value) -> Array:
        """Return the elements from `start` on."""
        return self.between(start, self.shape[0])

    def between(self, start: Value, stop: Value) -> Array:
        return Array(self.code, self._address(start, self.kind), [stop - start], self.signed)

    def unless(self, condition: Value, other: Array) -> Array:
        """Return this array, or the other where a run-time condition holds."""
        data = self.code.builder.select(condition.ir, other._data, self._data)
        return Array(self.code, data, self.shape, self.signed)

    def __setitem__(self, index: Value | int, value: Value) -> None:
        """Store a number, or a whole vector from `index` on."""
        self.code.builder.store(value.ir, self._address(index, value.ir.type), align=1)

    def load(self, index: Value | int, lanes: int = 0, kind: Any = None) -> Value:
        """Load a number or a vector from `index` on, reading the bytes as `kind` if given."""
        kind = kind or self.kind
        address = self._address(index, ir.VectorType(kind, lanes) if lanes else kind)
        return Value(self.code, self.code.builder.load(address, align=1))

    def load_some(self, index: Value, wanted: Value) -> Value:
        """Load the wanted lanes and zeros in the others, whose memory is never touched."""
        zeros = self.code.constant(0, self.kind, wanted.lanes)
        address = Value(self.code, self._address(index, zeros.ir.type))
        name = f"llvm.masked.load.{_suffix(zeros.ir.type)}.p0"
        one = self.code.constant(1, I32)
        return self.code.call(name, zeros.ir.type, address, one, wanted, zeros)

    def prefetch(self, index: Value | int) -> None:
        address = Value(self.code, self._address(index, I8))
        read, keep, data = (self.code.constant(flag, I32) for flag in (0, 3, 1))
        self.code.call("llvm.prefetch.p0", ir.VoidType(), address, read, keep, data)


class _HalfArray(Array):
    """Its float16 values are loaded as float32."""

    def load(self, index: Value | int, lanes: int = 0, kind: Any = None) -> Value:
        return self._widened(super().load(index, lanes))

    def load_some(self, index: Value, wanted: Value) -> Value:
        return self._widened(super().load_some(index, wanted))

    def _widened(self, bits: Value) -> Value:
        builder = self.code.builder
        if has_feature("f16c") or has_feature("neon"):
            halves = builder.bitcast(bits.ir, bits._shaped(ir.HalfType()))
            return Value(self.code, builder.fpext(halves, bits._shaped(F32)))
        # Elsewhere LLVM would call a library that may be missing.
        size = (bits.to(I32) & 0x7FFF) << 13
        finite = size.view(F32) * 2.0**112
        size = (size >= 0x1F << 23).where(size | 0xFF << 23, finite.view(I32))
        return (size | (bits.to(I32) >> 15 << 31)).view(F32)


class Variable:
    """A value that changes in a run-time loop or branch."""

    def __init__(self, initial: Value) -> None:
        self._code = initial.code
        self._slot = cgutils.alloca_once_value(self._code.builder, initial.ir)

    @property
    def value(self) -> Value:
        return Value(self._code, self._code.builder.load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        self._code.builder.store(new.ir, self._slot)


class Code:
    """The function being emitted."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def constant(self, number: float, kind: Any = I64, lanes: int = 0) -> Value:
        return self.vector([number] * lanes, kind) if lanes else Value(self, kind(number))

    def vector(self, numbers: Sequence[float], kind: Any) -> Value:
        return Value(self, ir.VectorType(kind, len(numbers))([kind(n) for n in numbers]))

    def vector_of(self, numbers: Sequence[Value]) -> Value:
        vector = ir.VectorType(numbers[0].kind, len(numbers))(None)
        for lane, number in enumerate(numbers):
            vector = self.builder.insert_element(vector, number.ir, I32(lane))
        return Value(self, vector)

    def first_lanes(self, count: Value, lanes: int) -> Value:
        """Return the condition that holds in the first `count` lanes."""
        return self.vector(range(lanes), I32) < count.to(I32)

    def call(self, name: str, result: Any, *arguments: Value) -> Value:
        signature = ir.FunctionType(result, [argument.ir.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return Value(self, self.builder.call(function, [argument.ir for argument in arguments]))

    def variable(self, initial: Value) -> Variable:
        return Variable(initial)

    def each(self, stop: Value) -> Iterator[Value]:
        """`loop` for a `for` statement, whose body is emitted once."""
        with self.loop(0, stop) as index:
            yield index

    @contextmanager
    def loop(self, start: Value | int, stop: Value, step: int = 1) -> Iterator[Value]:
        first = start.to(I64).ir if isinstance(start, Value) else I64(start)
        with cgutils.for_range_slice(self.builder, first, stop.to(I64).ir, I64(step)) as (index, _):
            yield Value(self, index)

    def vectors(
        self, arrays: Sequence[Array], lanes: int
    ) -> Iterator[tuple[Value, Value, list[Value]]]:
        """Walk arrays of one length, giving the index, the lanes in range and float64 vectors.

        The caller's loop body is emitted twice: for whole vectors, and for a last, zero-padded one.
        """
        length = arrays[0].shape[0]
        full = length & -lanes
        with self.loop(0, full, lanes) as j:
            everywhere = self.constant(1, BIT, lanes)
            yield j, everywhere, [a.load(j, lanes).to(F64, a.signed) for a in arrays]
        with self.when(full < length):
            rest = self.first_lanes(length - full, lanes)
            yield full, rest, [a.load_some(full, rest).to(F64, a.signed) for a in arrays]

    @contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, end = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().ir, body, end)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(end)

    def when(self, condition: Value, likely: bool | None = None) -> AbstractContextManager[None]:
        return self.builder.if_then(condition.ir, likely)


class Spec:
    """Base of the frozen dataclasses that kernels take as compile-time arguments."""

    @cached_property
    def _numba_type_(self) -> _SpecType:
        return _SpecType(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_numba_type_"}


class _SpecType(types.Dummy):
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        super().__init__(repr(spec))


register_model(_SpecType)(models.OpaqueModel)
typeof_impl.register(Spec)(lambda spec, _: spec._numba_type_)
unbox(_SpecType)(lambda _, __, boxing: NativeValue(boxing.context.get_dummy_value()))


def emitted(returns: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Make `function(code, *arguments)` callable from kernels, without its first argument.

    Other emitted code calls it as `function.emit(code, ...)`. `returns` is a Numba type, or a
    function from the argument types to one.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            code = Code(builder)
            pairs = zip(signature.args, values, strict=True)
            result = function(code, *(_stand_in(context, code, *pair) for pair in pairs))
            return context.get_dummy_value() if result is None else result.ir

        @wraps(function)
        def declare(_: Any, *arguments: Any) -> Any:
            result = returns if isinstance(returns, types.Type) else returns(*arguments)
            return result(*map(types.unliteral, arguments)), generate

        compiled = intrinsic(declare)
        compiled.emit = function  # for other emitted code
        return compiled

    return decorate


def _stand_in(context: Any, code: Code, kind: Any, value: Any) -> Any:
    if isinstance(kind, _SpecType):
        return kind.spec
    if isinstance(kind, types.NoneType):
        return None
    if isinstance(kind, types.BaseNamedTuple):
        fields = zip(kind, cgutils.unpack_tuple(code.builder, value), strict=True)
        return kind.instance_class(*(_stand_in(context, code, *field) for field in fields))
    if isinstance(kind, types.BaseTuple):
        items = zip(kind, cgutils.unpack_tuple(code.builder, value), strict=True)
        return tuple(_stand_in(context, code, *item) for item in items)
    if isinstance(kind, types.Array):
        if kind.layout != "C":
            raise TypeError("emitted code needs C-contiguous arrays")
        array = context.make_array(kind)(context, code.builder, value)
        shape = [Value(code, n) for n in cgutils.unpack_tuple(code.builder, array.shape)]
        reader = _HalfArray if kind.dtype == HALF else Array
        return reader(code, array.data, shape, getattr(kind.dtype, "signed", True))
    return Value(code, value)


@emitted(types.int64)
def lowest_bit(code: Code, mask: Value) -> Value:
    """Return the number of the lowest bit that is set."""
    return code.call("llvm.cttz.i64", I64, mask, code.constant(1, BIT))
