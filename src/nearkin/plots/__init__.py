"""Pictures drawn on matplotlib axes. They take plain numbers and never touch pyplot's state."""
