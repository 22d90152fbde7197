"""What a recording keeps and a replay compares: arguments, order, interfaces and credentials."""
