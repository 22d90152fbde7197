"""What is in the arm's way, known from its sensors and the user's word alone, and the paths that avoid it."""
