"""The automatic radius, and each point's own radius."""
