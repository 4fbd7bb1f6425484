"""`reference: base`: what a loaded suite must add to the variants that have it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from harness.suite.model import Base, Role, Variant
from harness.suite.usage import problem_arguments


def output_names(variant: Variant) -> list[str]:
    return sorted(arg.name for arg in problem_arguments(variant) if arg.role.is_output)


def with_signature(variant: Variant) -> Variant:
    """`base` stands for a reference that takes all of the variant's inputs."""
    if not isinstance(variant.reference, Base):
        return variant
    if variant.call and not output_names(variant):
        raise variant.place.error(
            f'variant "{variant.name}" has no output, so nothing could be checked. '
            "Declare what it returns with role: out, or give what it changes role: inout."
        )
    taken = tuple(sorted(arg.name for arg in problem_arguments(variant) if arg.role is not Role.OUT))
    home = variant.inputs.path if variant.inputs else variant.reference.path
    return replace(variant, reference=replace(variant.reference, path=home, optional=taken))


def grouped_by_outputs(variants: dict[str, Variant], named: Collection[str]) -> dict[str, Variant]:
    """Variants with other outputs compute something else, so by default they are in other groups.

    Those that are `named` state their group themselves.
    """
    outputs = {
        name: ", ".join(output_names(variant))
        for name, variant in variants.items()
        if isinstance(variant.reference, Base) and name not in named
    }
    if len(set(outputs.values())) < 2:
        return variants
    return variants | {
        name: replace(variants[name], group=variants[name].group.replace(Base.name, f"{Base.name} of {own}", 1))
        for name, own in outputs.items()
    }


def with_peers(variants: Sequence[Variant], baselines: Collection[str]) -> tuple[Variant, ...]:
    right = sorted((each for each in variants if not each.expect), key=lambda each: each.name not in baselines)

    def completed(variant: Variant) -> Variant:
        if not isinstance(variant.reference, Base):
            return variant
        peers = [each for each in right if each.group == variant.group]
        ahead = peers if variant.expect else peers[: peers.index(variant) + 1]
        return replace(variant, reference=replace(variant.reference, peers=tuple(ahead)))

    return tuple(map(completed, variants))


def without_peers(variant: Variant) -> Variant:
    """It is then held to nothing but itself, unless a gate says otherwise."""
    if not isinstance(variant.reference, Base):
        return variant
    return replace(variant, reference=replace(variant.reference, peers=()))
