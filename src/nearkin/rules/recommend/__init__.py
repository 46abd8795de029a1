"""Recommendation from sparse `interactions`: `top_n` lists, and predicted `ratings`."""
