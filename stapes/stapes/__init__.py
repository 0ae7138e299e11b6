"""Stapes: recordings in, a measured model and its firmware out.

result = stapes.search("recordings/", max_latency_ms=40)
bundle = stapes.export(result.id, "model/")
print(stapes.predict(bundle, "clip.wav")[0].label)
"""

from stapes.bundles import evaluate, predict
from stapes.data import inspect
from stapes.models import compile_model, profile
from stapes.searches import cancel, candidates, delete, export, list_searches, resume, search, show
from stapes.tokens import create_token, list_tokens, revoke_token
from stapes_core.errors import StapesError

__all__ = [
    "StapesError",
    "cancel",
    "candidates",
    "compile_model",
    "create_token",
    "delete",
    "evaluate",
    "export",
    "inspect",
    "list_searches",
    "list_tokens",
    "predict",
    "profile",
    "resume",
    "revoke_token",
    "search",
    "show",
]
