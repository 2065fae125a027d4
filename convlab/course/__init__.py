"""What the lessons use beside convlab itself: predictions, exercises and teaching pictures."""

from convlab.course.checking import check
from convlab.course.exercises import exercise
from convlab.course.interpreter import litert
from convlab.course.pictures import follow, grids
from convlab.course.predictions import predict
from convlab.course.space_to_batch import phases
from convlab.course.strokes import strokes
from convlab.course.windows import receptive_field, window

__all__ = [
    "check",
    "exercise",
    "follow",
    "grids",
    "litert",
    "phases",
    "predict",
    "receptive_field",
    "strokes",
    "window",
]
