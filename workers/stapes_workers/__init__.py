"""Train, quantise and score one candidate."""

import os

# Keras and TensorFlow read these once, as they are imported.
os.environ["KERAS_BACKEND"] = os.environ.get("STAPES_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
