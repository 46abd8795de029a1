"""The inner loop of a scan: a few queries against a panel of rows.

`base` has the loop, and what a tile must say for itself. The tiles take `products`, `differences`
or `counts`, and estimate the total of one of the `norms`. `vetting` picks each one's target.
"""
