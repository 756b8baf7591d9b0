"""Decisions, timelines and events, each read from `Frames`."""
