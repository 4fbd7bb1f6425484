"""A sum layer in log space with a low-rank correction. Each function is a reference and a torch variant alike.

Factors are [T, E, ., R, B], or [1, E, ., R, B] if they are tied, and broadcasting does the rest.
"""

import torch
from torch import Tensor


def _blocks(values: Tensor, edges: Tensor, size: int) -> Tensor:
    """[T, N, B] to the [T, E, size, B] of each edge's block."""
    return values.unflatten(1, (-1, size)).index_select(1, edges)


def _over_edges(terms: Tensor, edge_node: Tensor, node_blocks: int) -> Tensor:
    """[T, E, K, B] to [T, N, B], by the LSE over the edges of each node block."""
    if terms.shape[1] == node_blocks == 1:
        return terms[:, 0]
    is_edge = edge_node == torch.arange(node_blocks, device=terms.device)[:, None]
    return torch.where(is_edge[:, :, None, None], terms[:, None], -torch.inf).logsumexp(2).flatten(1, 2)


def ordinary_layer(theta: Tensor, x: Tensor, edge_node: Tensor, edge_child: Tensor, NB: int) -> Tensor:
    children = _blocks(x, edge_child, theta.shape[2])
    return _over_edges((theta.log()[..., None] + children[:, :, None]).logsumexp(3), edge_node, NB)


def saved(x: Tensor, U: Tensor, V: Tensor, log_s1: Tensor, edge_node: Tensor, edge_child: Tensor) -> dict[str, Tensor]:
    """What the forward pass works out on its way, and the backward pass takes."""
    node_blocks = log_s1.shape[1] // V.shape[2]
    lw, la = (U + _blocks(x, edge_child, U.shape[2])[:, :, :, None]).logsumexp(2), U.logsumexp(2)
    weighted, plain = (_over_edges((V + sums[:, :, None]).logsumexp(3), edge_node, node_blocks) for sums in (lw, la))
    return {"lw": lw, "la": la, "lt": torch.logaddexp(log_s1, weighted), "lz": plain.logaddexp(plain.new_zeros(()))}


def forward(x: Tensor, U: Tensor, V: Tensor, log_s1: Tensor, edge_node: Tensor, edge_child: Tensor) -> Tensor:
    logs = saved(x, U, V, log_s1, edge_node, edge_child)
    return logs["lt"] - logs["lz"]


def backward(
    theta: Tensor,
    x: Tensor,
    U: Tensor,
    V: Tensor,
    grad_y: Tensor,
    lt: Tensor,
    lz: Tensor,
    lw: Tensor,
    la: Tensor,
    edge_node: Tensor,
    edge_child: Tensor,
) -> dict[str, Tensor]:
    K, Kc = theta.shape[1:]
    dy, total, norm = (_blocks(values, edge_node, K)[:, :, :, None] for values in (grad_y, lt, lz))
    children, lw, la = _blocks(x, edge_child, Kc), lw[:, :, None], la[:, :, None]
    to_p, to_q = (((V + sums).sub_(log)).exp_().mul_(dy) for sums, log in ((lw, total), (la, norm)))
    from_p = (U + children[:, :, :, None]).sub_(lw).exp_().mul_(to_p.sum(2, keepdim=True))
    from_q = (U - la).exp_().mul_(to_q.sum(2, keepdim=True))
    shift = total.amin(2)
    ordinary = (children - shift).exp() * (theta.mT @ (dy.squeeze(3) * (shift - total.squeeze(3)).exp()))
    by_edge = ordinary + from_p.sum(3)
    grad_U, grad_V = from_p.sub_(from_q), to_p.sub_(to_q)
    grad_x = torch.zeros_like(x).unflatten(1, (-1, Kc)).index_add_(1, edge_child, by_edge).flatten(1, 2)
    return {"grad_x": grad_x, "grad_U": grad_U.sum_to_size(U.shape), "grad_V": grad_V.sum_to_size(V.shape)}


def block_scale(theta: Tensor, x: Tensor, log_phi: Tensor, edge_node: Tensor, edge_child: Tensor) -> Tensor:
    """A matrix product for each edge block, shifted by its largest term."""
    Kc, node_blocks = theta.shape[2], log_phi.shape[0]
    gates = log_phi.repeat_interleave(x.shape[0] // log_phi.shape[1], dim=1).unflatten(1, (-1, Kc))
    gate = gates[edge_node, edge_child]
    terms = torch.stack([gate + x.unflatten(0, (-1, Kc)).index_select(0, edge_child), gate])
    top = terms.amax(2, keepdim=True).clamp_min(-1e30)
    weighted, norm = _over_edges((theta @ (terms - top).exp()).log() + top, edge_node, node_blocks)
    return weighted - norm
