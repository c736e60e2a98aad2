"""How long a user's function may take when the study sets no `timeout`."""

from raydenoise.core.records import Scoring

_LEAST_SECONDS = 600.0
_TIMES_THE_SLOWEST = 200
_GROWTH_PER_STRIKE = 3


class Patience:
    """It grows with each try, so that a candidate that is merely slow gets through."""

    def __init__(self) -> None:
        self._slowest: dict[str, float] = {}

    def note(self, scoring: Scoring, seconds: float) -> None:
        self._slowest[scoring.key] = max(self._slowest.get(scoring.key, 0), seconds)

    def seconds(self, scoring: Scoring, strikes: int) -> float | None:
        """None where the study sets its own limit, or only our own code runs."""
        if scoring.needs.timeout or not scoring.runs_users_code:
            return None
        ample = max(_LEAST_SECONDS, _TIMES_THE_SLOWEST * self._slowest.get(scoring.key, 0))
        return float(ample * _GROWTH_PER_STRIKE**strikes)
