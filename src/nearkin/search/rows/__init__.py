"""One segment's rows, and what any engine needs to know about them.

That is which of them are `duplicates`, and the centred and scaled `space` that bounds are computed
in.
"""
