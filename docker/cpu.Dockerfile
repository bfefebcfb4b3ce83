# docker build -f docker/cpu.Dockerfile -t fastsurf:cpu .
FROM python:3.11.13-bookworm AS build
COPY pyproject.toml setup.py README.md LICENSE tools/constraints.txt /source/
COPY configs /source/configs
COPY fastsurf /source/fastsurf
# PyPI's torch brings several gigabytes of CUDA libraries.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN python -m venv /opt/fastsurf \
    && /opt/fastsurf/bin/pip install --no-cache-dir --index-url "$TORCH_INDEX" --requirement /source/constraints.txt \
    && /opt/fastsurf/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[all]"

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/fastsurf /opt/fastsurf
RUN useradd --create-home --uid 1000 fastsurf && install --directory --owner fastsurf /work
USER 1000
WORKDIR /work
ENTRYPOINT ["/opt/fastsurf/bin/fastsurf"]
