"""Rays to colour, depth and normal."""
