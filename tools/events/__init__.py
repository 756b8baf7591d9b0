"""Measure the events of a monitor: python -m tools.events --help"""
