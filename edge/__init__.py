"""Says each second whether audio is speech, music or effects, and tags household sounds.

model = edge.load()
stream = model.stream(sample_rate=48_000, channels=2)
for decision in stream.push(pcm):
    print(decision.start, decision.label, decision.scores["music"], decision.mode)
"""

from edge.equalizer import Equalizer
from edge.errors import EdgeError
from edge.loading import load
from edge.model import Model
from edge.results import Decision, Tags
from edge.segments import segment
from edge.spans import Segment
from edge.stream import Stream

__version__ = "0.3.0"
__all__ = [
    "Decision",
    "EdgeError",
    "Equalizer",
    "Model",
    "Segment",
    "Stream",
    "Tags",
    "load",
    "segment",
]
