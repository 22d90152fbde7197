"""The vision.* tools of gap: find objects by name, and outline them."""
