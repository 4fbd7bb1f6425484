def spun(nanoseconds: int) -> list[int]:
    return [nanoseconds]
