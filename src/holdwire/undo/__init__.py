"""Saving the work that a call would destroy, and bringing it back.

`survey` finds what git could not bring back, `store` keeps that encrypted in Holdwire's home, and `restore`
puts it in place again. `snapshot` is the stored format. `docs/undo.md` is the manual.
"""
