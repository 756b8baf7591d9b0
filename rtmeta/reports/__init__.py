"""Plots, pages and file formats for people to read."""
