# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t vecrl:cpu .
#   docker build -f docker/Dockerfile --target cuda --build-arg CUDA=12.6 -t vecrl:cuda .

FROM python:3.12-slim AS base
# The host user's id, so that runs in a mounted folder belong to that user.
ARG USER_ID=1000
RUN useradd --create-home --no-log-init --non-unique --uid "$USER_ID" vecrl \
    && install -d -o vecrl /project /home/vecrl/.cache
ENV PATH=/opt/vecrl/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
WORKDIR /project
CMD ["vecrl", "--help"]

FROM base AS cuda
# The wheels of torch and Warp bring all of CUDA but the driver, which the container runtime mounts.
ARG CUDA=13
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN --mount=target=/source,rw sh /source/docker/install.sh "$CUDA" /opt/vecrl
USER $USER_ID

FROM base AS cpu
RUN --mount=target=/source,rw sh /source/docker/install.sh cpu /opt/vecrl
USER $USER_ID
