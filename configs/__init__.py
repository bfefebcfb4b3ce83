"""The presets, installed as fastsurf.presets."""
