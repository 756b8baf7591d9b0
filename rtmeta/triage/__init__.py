"""Archive triage and speaker search: measure every file cheaply, and spend the recogniser on a few."""

from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.enrolment import enroll
from rtmeta.speakers.recognizers import Recognizer
from rtmeta.triage.fusion import Box, Fusion
from rtmeta.triage.measures import Measures, measure
from rtmeta.triage.metrics import effectiveness, precision_at, precision_curve, right_answers
from rtmeta.triage.ranking import rank
from rtmeta.triage.refitting import refit
from rtmeta.triage.report import write_report
from rtmeta.triage.results import Choice, Hit, Queue, Ranking
from rtmeta.triage.running import Cost, Run
from rtmeta.triage.searching import search

__all__ = [
    "Box",
    "Choice",
    "Cost",
    "Fusion",
    "Hit",
    "Measures",
    "Queue",
    "Ranking",
    "Recognizer",
    "Run",
    "Speakers",
    "effectiveness",
    "enroll",
    "measure",
    "precision_at",
    "precision_curve",
    "rank",
    "refit",
    "right_answers",
    "search",
    "write_report",
]
