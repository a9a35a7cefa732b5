"""The way to a model, and the judge that reviews calls through it. Optional, bounded and labelled.

`models.py` is the only way to a model. What goes in passes `prompts.fence`, and what comes out is parsed as
data of a fixed shape. The judge only gives opinions: `core/holds.py` decides what they may do.
"""
