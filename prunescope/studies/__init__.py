"""Recipes against the unpruned model: on one input, and over files of questions."""
