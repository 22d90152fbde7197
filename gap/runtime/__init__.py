"""What a running workflow's own files import."""
