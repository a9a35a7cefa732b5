"""Deciding recorded sessions: `survey` finds them, `formats` reads, `play` decides and `score` counts."""
