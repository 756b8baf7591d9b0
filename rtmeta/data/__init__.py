"""Manifests, splits, and the call simulator."""
