"""Train, quantise and score one candidate."""

import os

# Keras, TensorFlow and JAX read these once, as they are imported.
os.environ["KERAS_BACKEND"] = os.environ.get("STAPES_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# JAX would take most of a GPU's memory, and several workers share one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
