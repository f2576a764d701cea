"""Whole-file segments: `evidence` listens, `paths` decides, and `timeline` sets the times."""
