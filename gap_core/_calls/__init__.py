"""Finding the functions that nodes call, and checking their arguments."""
