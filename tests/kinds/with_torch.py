import torch


def affine(x, offset):
    x = x if x.is_floating_point() else x.long()
    return {"y": torch.add(2 * x, offset), "positive": x > 0}
