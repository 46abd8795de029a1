"""Index, the planner and the engines."""
