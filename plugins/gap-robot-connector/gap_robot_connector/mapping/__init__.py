"""From depth images to a map of obstacles, and the shape of what the hand holds."""
