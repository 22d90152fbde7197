"""Recording an episode, as a video or as a demonstration to train on."""
