"""Hypothesis strategies that several folders of tests use."""

from hypothesis import strategies as st


def texts(*pieces, **sizes):
    """Texts made of these pieces, in any order and number."""
    return st.lists(st.sampled_from(pieces), **sizes).map("".join)
