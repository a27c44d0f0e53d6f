"""A clock that stands still until it is moved."""


class ManualClock:
    """Pass it as `crux.open(clock=...)`. Live queries notice when it moves."""

    def __init__(self, now: float = 1_800_000_000.0) -> None:
        self.now = now

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += seconds
