"""Enrol speakers, and score audio against them."""
