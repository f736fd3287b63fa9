"""Runs the stock model under hooks, and caches and times its stages."""

from prunescope.engine.context import exclusive
from prunescope.engine.decoding import LARGEST_BATCH, Answer, Batch, answer_together, batch_size
from prunescope.engine.engine import Engine
from prunescope.engine.execution import Execution
from prunescope.engine.model import ModelInfo, ScorerSource, with_fast_preset
from prunescope.engine.request import (
    AttentionMask,
    Request,
    check_question,
    check_request,
    default_question,
)

__all__ = [
    "LARGEST_BATCH",
    "Answer",
    "AttentionMask",
    "Batch",
    "Engine",
    "Execution",
    "ModelInfo",
    "Request",
    "ScorerSource",
    "answer_together",
    "batch_size",
    "check_question",
    "check_request",
    "default_question",
    "exclusive",
    "with_fast_preset",
]
