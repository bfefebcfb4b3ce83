"""Scores for a reconstruction."""
