"""A model as one static page, which runs its C as WebAssembly on the microphone's sound."""

PAGE_FILE = "web/index.html"  # in a bundle
