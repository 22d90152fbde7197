"""Values as JSON, and their arrays as files. The writer and the reader share these."""
