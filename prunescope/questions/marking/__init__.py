"""How an answer is marked. docs/questions.md gives the rules."""

from prunescope.questions.marking.marks import MATCHES, agree, describe, expected, matches, score
from prunescope.questions.marking.totals import benchmark_scores

__all__ = ["MATCHES", "agree", "benchmark_scores", "describe", "expected", "matches", "score"]
