"""Evaluation that can be rerun: the same questions, tokens and judges for every method."""

from memr3.eval.estimates import estimate
from memr3.eval.evaluation import evaluate
from memr3.eval.results import Results

__all__ = ["Results", "estimate", "evaluate"]
