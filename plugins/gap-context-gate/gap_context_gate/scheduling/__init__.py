"""When jobs start and end, which messages they get, and the threads that they run on."""
