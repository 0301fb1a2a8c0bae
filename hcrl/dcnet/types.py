"""The causal type system (Definition 4), with structural subtyping."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Base:
    """A named type, which is a subtype of its `parent`."""

    name: str
    parent: "Base | None" = None

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Tensor:
    """An array of `element`. A size of None admits any."""

    element: "Type"
    shape: tuple[int | None, ...]

    def __str__(self) -> str:
        sizes = ("?" if size is None else str(size) for size in self.shape)
        return f"Tensor[{', '.join([str(self.element), *sizes])}]"


@dataclass(frozen=True)
class Function:
    """A map from `argument` to `result`."""

    argument: "Type"
    result: "Type"

    def __str__(self) -> str:
        return f"({self.argument} -> {self.result})"


@dataclass(frozen=True)
class Product:
    """A value of each of `parts`."""

    parts: tuple["Type", ...]

    def __str__(self) -> str:
        return f"({' × '.join(map(str, self.parts))})"


@dataclass(frozen=True)
class Sum:
    """A value of any one of `options`."""

    options: tuple["Type", ...]

    def __str__(self) -> str:
        return f"({' + '.join(map(str, self.options))})"


Type = Base | Tensor | Function | Product | Sum
PHYS = Base("Phys")
"""What the physical layer gives."""
STATE = Base("State")
"""What the functional layer gives."""
EVENT = Base("Event")
"""What the event layer gives."""
RULE = Base("Rule")
"""What the rule layer gives."""


def is_subtype(narrow: Type, wide: Type) -> bool:
    """Whether a value of `narrow` may stand wherever `wide` is asked for."""
    match narrow, wide:
        case Sum(options), _:
            return all(is_subtype(option, wide) for option in options)
        case _, Sum(options):
            return any(is_subtype(narrow, option) for option in options)
        case Base(_, parent), Base():
            return narrow == wide or (parent is not None and is_subtype(parent, wide))
        case Tensor(element, shape), Tensor(other, wanted) if len(shape) == len(wanted):
            fits = all(want in (None, size) for size, want in zip(shape, wanted, strict=True))
            return fits and is_subtype(element, other)
        case Function(argument, result), Function(given, expected):
            return is_subtype(given, argument) and is_subtype(result, expected)
        case Product(parts), Product(others) if len(parts) == len(others):
            return all(map(is_subtype, parts, others))
    return False


def join(first: Type, second: Type) -> Type:
    """The type of a value that is of either."""
    return _any_of([*_options(first), *_options(second)])


def meet(first: Type, second: Type) -> Type | None:
    """The type of a value that is of both, if there can be one."""
    both = (*_options(first), *_options(second))
    common = [each for each in both if is_subtype(each, first) and is_subtype(each, second)]
    return _any_of(common) if common else None


def _options(kind: Type) -> tuple[Type, ...]:
    return kind.options if isinstance(kind, Sum) else (kind,)


def _any_of(options: list[Type]) -> Type:
    distinct = tuple(dict.fromkeys(options))
    return distinct[0] if len(distinct) == 1 else Sum(distinct)


def similarity(output: Type, wanted: Type) -> float:
    """Eq. 3: 0 if `output` does not fit, and otherwise the share of `wanted` that it fills."""
    if not is_subtype(output, wanted):
        return 0.0
    match output, wanted:
        case Tensor(element, _), Tensor(other, _):
            return similarity(element, other)
        case _, Sum(options) if not isinstance(output, Sum):
            return max(similarity(output, option) for option in options) / len(options)
    return 1.0 if is_subtype(wanted, output) else 0.5
