# docker build -f docker/cpu.Dockerfile -t fastsurf .
# docker run --rm -u "$(id -u):$(id -g)" -v "$PWD:/scans" fastsurf train --scene demo --preset draft
FROM python:3.11-bookworm AS build
COPY pyproject.toml setup.py README.md tools/constraints.txt /source/
COPY configs /source/configs
COPY fastsurf /source/fastsurf
RUN python -m venv /opt/fastsurf \
    && /opt/fastsurf/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[all]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/fastsurf /opt/fastsurf
WORKDIR /scans
ENTRYPOINT ["/opt/fastsurf/bin/fastsurf"]
