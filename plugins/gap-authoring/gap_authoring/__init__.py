"""For those who write workflows and plugins: the builder, the test kit, and commands."""
