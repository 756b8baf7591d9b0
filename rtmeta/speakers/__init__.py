"""Enrol speakers, and find them on a call."""

from rtmeta.speakers.calls import analyze, segment
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.enrolment import enroll

__all__ = ["Speakers", "analyze", "enroll", "segment"]
