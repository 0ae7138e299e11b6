# Targets: `stapes` (the default: controller or worker), `gpu` (a worker with CUDA) and `agent`.
# With ARM_TOOLCHAIN=1 the image can also link the `tflm` engine.

FROM python:3.11-slim-bookworm AS base
ARG ARM_TOOLCHAIN=
# libusb is for debug probes.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libusb-1.0-0 \
       ${ARM_TOOLCHAIN:+gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib} \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 stapes \
    && install -d -o stapes -g stapes /data
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1 STAPES_HOME=/data
# The record of each board's flash wear must outlast the container.
ENV XDG_STATE_HOME=/data/state
WORKDIR /data
# The dependencies go first, so that a change to the code doesn't install them again.
COPY requirements/agent.txt /requirements/
RUN pip install -r /requirements/agent.txt

FROM base AS agent
RUN --mount=target=/source pip install --no-deps /source
USER stapes
CMD ["device-agent", "--emulate"]

FROM base AS search
COPY requirements/search.txt /requirements/
RUN pip install -r /requirements/search.txt

FROM search AS gpu
RUN --mount=target=/source pip install '/source[farm,gpu]'
USER stapes
CMD ["stapes", "worker"]

FROM search AS stapes
RUN --mount=target=/source pip install '/source[farm]'
USER stapes
EXPOSE 8000
CMD ["stapes", "serve", "--host", "0.0.0.0"]
