"""How kernels are made.

Control flow is plain Numba, whose options and disk cache are in `compiler`. Vector arithmetic is
written with `emit`, which makes LLVM instructions, since Numba would not vectorise it reliably.
`operations` defines what some processors do in one instruction, `targets` says which do, and
`machine` finds out what this one is.
"""
