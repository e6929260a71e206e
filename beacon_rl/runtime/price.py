"""What a step's tokens cost."""

import math
from dataclasses import dataclass
from typing import Self

from beacon_rl.errors import InputError
from beacon_rl.progress import Step


@dataclass(frozen=True, slots=True)
class Price:
    """The price of a million tokens, in any currency.

    Attributes:
        input: For tokens that the model read.
        output: For tokens that it wrote.
        cached: For tokens that it read from a cache.
    """

    input: float
    output: float
    cached: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `INPUT[,OUTPUT[,CACHED]]`. A price that is left out is the input price."""
        try:
            prices = [float(part.strip().removeprefix("$")) for part in text.split(",")]
        except ValueError:
            prices = []
        if not 1 <= len(prices) <= 3 or not all(0 <= price < math.inf for price in prices):
            raise InputError(f"expected INPUT[,OUTPUT[,CACHED]], such as 3,15,0.3, not {text!r}")
        return cls(*prices, *prices[:1] * (3 - len(prices)))

    def of(self, step: Step) -> float:
        """The cost of a step. Tokens of no stated kind count as input."""
        written, cached = step.output_tokens or 0, step.cached_tokens or 0
        read = (step.tokens or 0) - written - cached
        return (read * self.input + written * self.output + cached * self.cached) / 1e6
