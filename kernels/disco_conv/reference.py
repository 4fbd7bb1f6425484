"""The convolution and its sharding in torch.

The direct form gathers Z x Wo numbers for each channel, 26 GB at the weather-model size. A filter slides round a circle
of latitude, so a Fourier transform along it gives the same at a fraction of the cost. That form is the torch variant,
and the reference of large cases.
"""

import torch
from torch import Tensor

_LARGEST_DIRECT = 2**24


def _direct(x: Tensor, weights: Tensor, rows: Tensor, psi_col: Tensor, K: int, Ho: int, Wo: int) -> Tensor:
    Wi = x.shape[-1]
    hi, wi = psi_col[:, None] // Wi, psi_col[:, None] % Wi
    terms = x[:, :, hi, (wi + Wi // Wo * torch.arange(Wo, device=x.device)) % Wi] * weights[:, None]
    return x.new_zeros(*x.shape[:2], K * Ho, Wo).index_add(2, rows, terms).unflatten(2, (K, Ho))


def _spectra(psi: tuple[Tensor, ...], quad: Tensor, first_hi: Tensor, band: int, K: int, Wi: int) -> Tensor:
    """[band, K, Ho, frequency]: the filters on the input rows first_hi[ho], first_hi[ho] + 1, and so on."""
    ker, row, col, val = psi
    hi, Ho = col // Wi, len(first_hi)
    at = (((hi - first_hi.index_select(0, row)) * K + ker) * Ho + row) * Wi + col % Wi
    dense = val.new_zeros(band * K * Ho * Wi).index_add_(0, at, val * quad.index_select(0, hi))
    spectra: Tensor = torch.fft.rfft(dense.view(band, K, Ho, Wi))
    return spectra


def fourier_forward(
    x: Tensor,
    quad: Tensor,
    psi_ker: Tensor,
    psi_row: Tensor,
    psi_col: Tensor,
    psi_val: Tensor,
    first_hi: Tensor,
    band: int,
    K: int,
    Wo: int,
) -> Tensor:
    Wi = x.shape[-1]
    filters = _spectra((psi_ker, psi_row, psi_col, psi_val), quad, first_hi, band, K, Wi).conj_physical()
    spectrum = torch.fft.rfft(x)
    product = filters[0] * spectrum.index_select(2, first_hi)[:, :, None]
    for offset in range(1, band):
        product.addcmul_(filters[offset], spectrum.index_select(2, first_hi + offset)[:, :, None])
    y: Tensor = torch.fft.irfft(product, Wi)[..., :: Wi // Wo].contiguous()
    return y


def fourier_backward(
    grad_y: Tensor,
    quad: Tensor,
    psi_ker: Tensor,
    psi_row: Tensor,
    psi_col: Tensor,
    psi_val: Tensor,
    first_hi: Tensor,
    band: int,
    Hi: int,
    Wi: int,
) -> Tensor:
    B, C, K, _, Wo = grad_y.shape
    filters = _spectra((psi_ker, psi_row, psi_col, psi_val), quad, first_hi, band, K, Wi)
    # Putting zeros between the longitudes repeats the spectrum.
    spectrum = torch.fft.fft(grad_y).index_select(4, torch.arange(Wi // 2 + 1, device=grad_y.device) % Wo)
    product = spectrum.new_zeros(B, C, Hi, Wi // 2 + 1)
    for offset in range(band):
        row = filters[offset, 0] * spectrum[:, :, 0]
        for k in range(1, K):
            row.addcmul_(filters[offset, k], spectrum[:, :, k])
        torch.view_as_real(product).index_add_(2, first_hi + offset, torch.view_as_real(row))
    grad_x: Tensor = torch.fft.irfft(product, Wi)
    return grad_x


def forward(
    x: Tensor,
    quad: Tensor,
    psi_ker: Tensor,
    psi_row: Tensor,
    psi_col: Tensor,
    psi_val: Tensor,
    first_hi: Tensor,
    band: int,
    K: int,
    Wo: int,
) -> Tensor:
    B, C, _, Wi = x.shape
    if B * C * len(psi_val) * Wo > _LARGEST_DIRECT:
        return fourier_forward(x, quad, psi_ker, psi_row, psi_col, psi_val, first_hi, band, K, Wo)
    Ho = len(first_hi)
    return _direct(x, psi_val * quad[psi_col // Wi], psi_ker * Ho + psi_row, psi_col, K, Ho, Wo)


def backward(
    grad_y: Tensor,
    quad: Tensor,
    psi_ker: Tensor,
    psi_row: Tensor,
    psi_col: Tensor,
    psi_val: Tensor,
    first_hi: Tensor,
    band: int,
    Hi: int,
    Wi: int,
) -> Tensor:
    (B, C, K, _, Wo), table = grad_y.shape, (quad, psi_ker, psi_row, psi_col, psi_val, first_hi, band)
    if B * C * len(psi_val) * Wo > _LARGEST_DIRECT:
        return fourier_backward(grad_y, *table, Hi, Wi)
    x = grad_y.new_zeros(B, C, Hi, Wi, requires_grad=True)
    return torch.autograd.grad((forward(x, *table, K, Wo) * grad_y).sum(), x)[0]


def split(n: int, P: int) -> list[int]:
    each = -(-n // P) if -(-n // P) * (P - 1) < n else n // P
    return [each] * (P - 1) + [n - each * (P - 1)]


def _shards(flat: Tensor, shape: tuple[int, ...], axis: int, P: int) -> list[Tensor]:
    """The ranks' buffers, which lie end to end in `flat`, of a tensor that is split along `axis`."""
    sizes = split(shape[axis], P)
    pieces = torch.split(flat, [flat.numel() // shape[axis] * size for size in sizes])
    return [piece.view(*shape[:axis], size, *shape[axis + 1 :]) for piece, size in zip(pieces, sizes, strict=True)]


def reduce_scatter(y_part: Tensor) -> Tensor:
    P, bands = len(y_part), y_part.new_empty(y_part[0].numel())
    for part, band in zip(
        torch.split(y_part, split(y_part.shape[2], P), 2), _shards(bands, y_part.shape[1:], 1, P), strict=True
    ):
        torch.sum(part, 0, out=band)
    return bands


def transpose(source: Tensor, P: int, B: int, C: int, H: int, W: int, to: str) -> Tensor:
    target, shape = torch.empty_like(source), (B, C, H, W)
    was, now = (1, 3) if to == "longitude" else (3, 1)
    chunks = [torch.split(shard, split(shape[now], P), now) for shard in _shards(source, shape, was, P)]
    for rank, shard in enumerate(_shards(target, shape, now, P)):
        torch.cat([sent[rank] for sent in chunks], was, out=shard)
    return target
