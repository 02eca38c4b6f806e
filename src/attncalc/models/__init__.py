"""Trained checkpoints turned into inputs for the same attention steps."""
