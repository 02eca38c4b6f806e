"""The mathematics: no input or output, and no sentences."""
