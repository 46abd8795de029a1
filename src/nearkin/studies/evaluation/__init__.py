"""How good the chosen model is, and why to doubt it.

The `verdict` compares it with `baselines`, by `intervals`. `leaks`, `contrast`, `mistakes` and
`plot_data` explain it, and `summary` gathers all that.
"""
