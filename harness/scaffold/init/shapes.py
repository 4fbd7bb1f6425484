"""Reading a function of tensors until their ranks and the ties between their dimensions are known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.scaffold.init.arguments import names_in, needed, suite_name
from harness.scaffold.init.facts import Array, Facts, Pointer, Value
from harness.scaffold.init.sizes import Size, product
from harness.scaffold.init.tensors import rank_name

Read = Callable[[Mapping[str, Pointer]], tuple[Facts, Value]]  # from the tensors by name, to what the function returns


@dataclass(frozen=True)
class Settled:
    arrays: dict[str, Array]  # one whose shape does not follow has none
    facts: Facts
    returned: Value
    limits: dict[str, Size]


def settle(tensors: Sequence[Array], read: Read, taken: Sequence[str]) -> Settled:
    """Three readings give the ranks, then the ties, then all else. No dimension gets one of the `taken` names."""
    if not tensors:
        return Settled({}, *read({}), {})
    typed = {array.name: array.dtype for array in tensors}

    def reading(shapes: Mapping[str, tuple[Size, ...]]) -> Settled:
        arrays = {
            each.name: Array(each.name, typed[each.name], shapes.get(each.name), is_const=each.is_const)
            for each in tensors
        }
        facts, returned = read({name: Pointer(array) for name, array in arrays.items()})
        for name, array in arrays.items():
            typed[name] = array.dtype or ("int64" if "index" in array.uses else None)
        return Settled(arrays, facts, returned, {})

    first = reading({})
    ranks = {name: _rank(array, first.facts) for name, array in first.arrays.items()}
    for pair in first.facts.same_shape * 2:
        ranks |= {each.name: max(ranks.get(one.name, 0) for one in pair) for each in pair if each.name in ranks}
    own = {name: tuple(Size.of(f"{name}_{axis}") for axis in range(rank or 1)) for name, rank in ranks.items()}
    second = reading(own)
    ties = _ties(second, own)
    shapes = {name: tuple(size.replaced(ties) for size in shape) for name, shape in own.items()}
    for name in (name for name, rank in ranks.items() if not rank and shapes[name] != own[name]):
        same = (shapes[other] for other in ranks if ranks[other] and product(shapes[other]) == shapes[name][0])
        shapes[name] = next(same, shapes[name])
    labels = _labels(second.facts, ties, names_in(shapes.values()), [*taken, *ranks])
    last = reading({name: tuple(size.replaced(labels) for size in shape) for name, shape in shapes.items()})
    meant = second.facts.bounds | second.facts.labels.keys() | names_in(ties.values())
    meant |= names_in(launch.grid for launch in second.facts.launches)
    for name, array in last.arrays.items():
        array.uses.add("tensor")
        if not set(shapes[name]) & set(own[name]) <= set(map(Size.of, meant)):
            array.shape = None
    limits = {each.limit: ties[each.limit].replaced(labels) for each in tensors if each.limit in ties}
    return replace(last, limits=limits)


def _rank(array: Array, facts: Facts) -> int:
    """0 if the code never asks for a dimension."""
    stated = [right.number for left, right in facts.equal if left.factor == rank_name(array) and right.number]
    return min(array.rank or next(iter(stated), array.least_rank), 8)


def _ties(read: Settled, own: Mapping[str, tuple[Size, ...]]) -> dict[str, Size]:
    """The dimensions and limits that follow from others: by assertions, and by how far the kernels index."""
    ties: dict[str, Size] = {}
    limits = [array.limit for array in read.arrays.values()]
    free = [*(str(size) for shape in own.values() for size in shape), *limits]

    def tie(left: Size, right: Size) -> None:
        left, right = left.replaced(ties), right.replaced(ties)
        for dependent in sorted({left.factor, right.factor} & set(free), key=lambda name: -free.index(str(name))):
            other = right if dependent == left.factor else left
            if dependent and dependent not in other.names:
                ties.update(
                    {name: size.replaced({dependent: other}) for name, size in ties.items()} | {dependent: other}
                )
                return

    for left, right in read.facts.equal:
        if not any(name.endswith("_rank") for name in names_in((left, right))):
            tie(left, right)
    for first, second in read.facts.same_shape:
        for pair in zip(first.shape or (), second.shape or (), strict=False):
            tie(*pair)
    for array in read.arrays.values():
        for axis, extents in array.extents.items():
            for limit in (each for each in extents if each and each.factor in limits and axis is not None):
                tie(limit, own[array.name][axis or 0])
            length = needed(array, axis, dict(ties), read.facts)
            present = product(own[array.name]) if axis is None else own[array.name][axis]
            if length is None or (length.number is not None and set(present.names) & read.facts.bounds):
                continue
            common = product(Size.of(name) for name in present.factors if length.divided_by(Size.of(name)))
            tie(present.divided_by(common) or present, length.divided_by(common) or length)
    return ties


def _labels(facts: Facts, ties: Mapping[str, Size], names: set[str], taken: Sequence[str]) -> dict[str, Size]:
    """The names that the code itself gives to the dimensions."""
    labels: dict[str, Size] = {}
    given = {str(ties.get(name, name)): label for name, label in reversed(facts.labels.items())}
    for name in sorted(names - set(taken)):
        label = suite_name(given.get(name, name))
        if label not in (*taken, *names, "_") and Size.of(label) not in labels.values():
            labels[name] = Size.of(label)
    return labels
