"""Moving the arm along a timed path, one control step at a time, and stopping it on a fault or a contact."""
