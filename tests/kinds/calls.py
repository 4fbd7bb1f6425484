import torch

kept = []


def in_place(x, y):
    torch.mul(x, 2, out=y)


def returns(x):
    return x + x


def in_half(x):
    return 2 * x.half().float()


def caches(x):
    kept.append(2 * x)
    return kept[0]


def forgets(x, y):
    pass


def clobbers(x):
    return x.mul_(2)


def widens(x):
    return 2 * x.double()


def raises(x):
    raise ValueError("not today")
