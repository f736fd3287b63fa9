"""How an answer is marked. docs/questions.md gives the rules."""

from prunescope.questions.marking.marks import (
    MATCHES,
    MetricFunction,
    agree,
    by_function,
    describe,
    likeness,
    matches,
    score,
)
from prunescope.questions.marking.totals import benchmark_scores

__all__ = [
    "MATCHES",
    "MetricFunction",
    "agree",
    "benchmark_scores",
    "by_function",
    "describe",
    "likeness",
    "matches",
    "score",
]
