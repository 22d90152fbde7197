"""Learned policies for gap, served over openpi's websocket protocol."""
