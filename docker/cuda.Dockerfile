# docker build -f docker/cuda.Dockerfile -t fastsurf:cuda .
# torch's wheels hold CUDA and Triton, so the host's driver is all that is missing. Triton needs gcc and
# Python's headers at run time, and this base has both.
FROM python:3.11.13-bookworm
COPY pyproject.toml setup.py README.md LICENSE tools/constraints.txt /source/
COPY configs /source/configs
COPY fastsurf /source/fastsurf
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[all]" \
    && python -c "import torch, triton; assert torch.version.cuda, 'This torch has no CUDA.'" \
    && useradd --create-home --uid 1000 fastsurf && install --directory --owner fastsurf /work
# The cache must be writable under any --user.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility TRITON_CACHE_DIR=/tmp/triton
USER 1000
WORKDIR /work
ENTRYPOINT ["fastsurf"]
