"""The process that holds a nodeset's tools."""
