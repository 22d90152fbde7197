"""The file formats of cassettes."""
