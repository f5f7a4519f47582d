"""The rules of the game. Nothing here does I/O or reads a clock."""
