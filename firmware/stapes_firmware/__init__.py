"""The C sources, the .tflite compiler, image and host builds, and bundles."""
