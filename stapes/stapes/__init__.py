"""Stapes: recordings in, a measured model and its firmware out.

result = stapes.search("recordings/", max_latency_ms=40)
bundle = stapes.export(result.id, "model/")
print(stapes.predict(bundle, "clip.wav")[0].label)
"""

from stapes import crossvals, fewshot
from stapes.bundles import evaluate, predict
from stapes.crossvals import crossval
from stapes.data import analyze, inspect, segment, synth
from stapes.listening import configure_listener, listen
from stapes.models import compile_model, profile
from stapes.report import report
from stapes.searches import cancel, candidates, delete, export, list_searches, resume, search, show
from stapes.tokens import create_token, list_tokens, revoke_token
from stapes_core.errors import StapesError

__all__ = [
    "StapesError",
    "analyze",
    "cancel",
    "candidates",
    "compile_model",
    "configure_listener",
    "create_token",
    "crossval",
    "crossvals",
    "delete",
    "evaluate",
    "export",
    "fewshot",
    "inspect",
    "list_searches",
    "list_tokens",
    "listen",
    "predict",
    "profile",
    "report",
    "resume",
    "revoke_token",
    "search",
    "segment",
    "show",
    "synth",
]
