"""The engines for series under time warping, and for strings under edit distance."""
