"""Fit and measure what tells speakers apart."""
