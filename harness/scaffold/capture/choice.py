"""Which few of a program's calls become a suite's cases."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from harness.results import grouped
from harness.scaffold.capture.calls import Call, Tensor

MOST_KEPT_BYTES = 2**26
_MOST_FORMS = 4
_MOST_CHECKS = 8
_MOST_BENCHES = 3
_SMALL = 2**20  # elements of all arrays, which the CPU device checks quickly
_LARGE = 2**22
_SLIGHT = 0.01  # of the largest share of the work


@dataclass(frozen=True)
class Form:
    calls: Sequence[Call]  # all that were recorded
    check: Sequence[Call]
    bench: Sequence[Call]

    @property
    def chosen(self) -> list[Call]:
        return list(dict.fromkeys([*self.check, *self.bench]))

    def is_written(self, name: str) -> bool:
        """A single call may write the values that were there before."""
        return any(call.arrays[name].is_written for call in self.calls)


def choose(calls: Sequence[Call]) -> tuple[list[Form], Counter[str]]:
    """The forms, the commonest first, and how many calls are left out for each reason."""
    left_out = Counter[str]()

    def without(reasons: dict[Call, str | None]) -> list[Call]:
        """Unless that would leave none."""
        if all(reasons.values()):
            return list(reasons)
        for call, reason in reasons.items():
            if reason:
                left_out[reason] += call.times
        return [call for call, reason in reasons.items() if not reason]

    calls = without({call: _idleness(call, same) for same in _by_form(calls) for call in same})
    groups = _by_form(without({call: call.flaw for call in calls}))
    most = 1 if groups[0][0].flaw else _MOST_FORMS
    for group in groups[most:]:
        left_out["the arguments have a rarer form, such as another rank or a None"] += _times(group)
    forms: list[Form] = []
    kept: dict[str, int] = {}
    for group in groups[:most]:
        check = _for_check(group, _MOST_CHECKS if len(groups) == 1 else _MOST_CHECKS // 2)
        bench = _for_bench(group, _MOST_BENCHES if len(groups) == 1 else _MOST_BENCHES - 1)
        fitting = []
        for call in dict.fromkeys([check[0], *bench, *check]):
            more = kept | {each.content: each.count * each.itemsize for each in call.arrays.values() if each.content}
            if sum(more.values()) <= MOST_KEPT_BYTES:
                kept = more
                fitting.append(call)
            else:
                left_out[f"the kept data would exceed {MOST_KEPT_BYTES >> 20} MiB"] += call.times
        for call in set(group) - {*check, *bench}:
            left_out["the cases have other sizes or scalars"] += call.times
        if fitting:
            forms.append(Form(group, *([call for call in each if call in fitting] for each in (check, bench))))
    return forms, left_out


def _times(calls: Sequence[Call]) -> int:
    return sum(call.times for call in calls)


def _by_form(calls: Sequence[Call]) -> list[list[Call]]:
    return sorted(map(list, grouped(calls, lambda call: call.form)), key=_times, reverse=True)


def _idleness(call: Call, same_form: Sequence[Call]) -> str | None:
    """Why there would be nothing to check."""
    if any(each.count for each in call.outputs.values()):
        return None
    names = (name for name, each in call.arrays.items() if each.count)
    is_written = any(other.arrays[name].is_written for name in names for other in (call, *same_form))
    return None if is_written else "no element was returned or changed"


def _for_check(calls: Sequence[Call], most: int) -> list[Call]:
    """Small calls that differ as much as they can. A larger one is taken only for a kind that no small one has."""
    remaining = {call: _features(call) for call in sorted(calls, key=lambda call: call.size)}
    small = max(_SMALL, next(iter(remaining)).size)
    chosen: list[Call] = []
    covered: set[Hashable] = set()

    def novelty(call: Call) -> tuple[object, ...]:
        kinds, *others = (len(features - covered) for features in remaining[call])
        if call.size <= small:
            return kinds > 0, True, kinds, *others
        return kinds > 0 and call.size <= _LARGE, False

    while remaining and len(chosen) < most and any(novelty(best := max(remaining, key=novelty))[:2]):
        chosen.append(best)
        covered.update(*remaining.pop(best))
    return sorted(chosen, key=lambda call: call.size)


def _features(call: Call) -> list[set[Hashable]]:
    """What may send a call through other code, the likeliest first: its kinds, its awkward sizes, and its shapes."""
    arrays = call.arrays.items()
    kinds: set[Hashable] = {(name, feature) for name, each in arrays for feature in (each.dtype, _layout(each))}
    sizes: set[Hashable] = {
        (name, axis, length == 1, length % 2, length % 32 == 0, length > 1024)
        for name, each in arrays
        for axis, length in enumerate(each.shape)
    }
    for name, value in call.scalars.items():
        if isinstance(value, bool | str):
            kinds.add((name, value))
        else:
            sizes.add((name, value < 0, value == 0, value == 1))
    return [kinds, sizes, {_workload(call)}]


def _layout(tensor: Tensor) -> Hashable:
    order = sorted(range(len(tensor.shape)), key=lambda axis: -tensor.strides[axis])
    return bool(tensor.offset), tensor.is_packed or (tuple(order), 0 in tensor.strides)


def _workload(call: Call) -> Hashable:
    return tuple((each.dtype, each.shape) for each in (call.arrays | call.outputs).values())


def _for_bench(calls: Sequence[Call], most: int) -> list[Call]:
    """The largest call, and those that move the most elements over the whole program."""
    groups = (sorted(group, key=lambda call: -call.times) for group in grouped(calls, _workload))
    work = {group[0]: _times(group) * group[0].size for group in groups}
    least = _SLIGHT * max(work.values())
    busiest = sorted((call for call in work if work[call] >= least), key=lambda call: -work[call])
    chosen = [max(work, key=lambda call: (call.size, work[call]))]
    for call in busiest:
        if len(chosen) < most and not any(_is_alike(call, other) for other in chosen):
            chosen.append(call)
    return sorted(chosen, key=lambda call: call.size)


def _is_alike(one: Call, other: Call) -> bool:
    """Whether they have the same types, and no length differs by half or more."""
    pairs = [(each, other.arrays[name]) for name, each in one.arrays.items()]
    lengths = (pair for ours, theirs in pairs for pair in zip(ours.shape, theirs.shape, strict=True))
    same_types = all(ours.dtype == theirs.dtype for ours, theirs in pairs)
    return same_types and all(max(pair) <= 1.5 * min(pair) for pair in lengths)
