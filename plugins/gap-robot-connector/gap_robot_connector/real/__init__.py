"""What every real arm shares: its cell file, its cameras, and the question before its first motion."""
