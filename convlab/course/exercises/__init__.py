"""The exercises, in one file for each lesson. Each is its own solution, with cases and a hint."""

from convlab.course.exercises.table import EXERCISES, Exercise, exercise
from convlab.support.discovery import import_all

__all__ = ["EXERCISES", "Exercise", "exercise"]

import_all(__name__)
