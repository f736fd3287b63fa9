"""A file of questions: read, checked, and drawn from. docs/questions.md describes it."""

from prunescope.questions.cells import group_name
from prunescope.questions.draw import by_input, draw
from prunescope.questions.inputs import load_input
from prunescope.questions.reader import Reading, read_questions

__all__ = ["Reading", "by_input", "draw", "group_name", "load_input", "read_questions"]
