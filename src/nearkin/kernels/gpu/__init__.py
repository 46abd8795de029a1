"""Triton kernels: tensors in, tensors out. Importing them needs the `gpu` extra.

`encode` narrows points, `screen` bounds every pair and lists those that it cannot rule out, and
`evaluate` works out a formula in float64 for the listed pairs.
"""
