# docker build -f docker/tcnn.Dockerfile -t fastsurf:tcnn .
# torch 2.10 is the one release that conda-forge's tinycudann and nerfacc's sources both accept.
FROM mambaorg/micromamba:2.3.3-debian12-slim
USER 0
RUN CONDA_OVERRIDE_CUDA=12.9 micromamba install --yes --name base --channel conda-forge \
        python=3.11 pip 'pytorch=2.10.*=cuda*' 'tiny-cuda-nn=1.7.*' cuda-version=12.9 \
        cuda-nvcc cuda-libraries-dev gcc=13 gxx=13 ninja setuptools \
    && micromamba clean --all --yes
ENV PATH=/opt/conda/bin:$PATH CUDA_HOME=/opt/conda CPATH=/opt/conda/targets/x86_64-linux/include
RUN python -c "import torch; assert torch.version.cuda, 'This torch has no CUDA.'"

# Built from source here, since the wheel would compile its kernels at every container's first run.
ARG TORCH_CUDA_ARCH_LIST="7.5;8.0;8.6;9.0+PTX"
RUN pip install --no-cache-dir --no-build-isolation --no-binary nerfacc nerfacc==0.5.3 \
    && python -c "import torch, nerfacc.csrc"

COPY pyproject.toml setup.py README.md LICENSE /source/
COPY configs /source/configs
COPY fastsurf /source/fastsurf
RUN pip install --no-cache-dir "/source[all]" \
    && useradd --create-home --uid 1000 fastsurf && install --directory --owner fastsurf /work
# The cache must be writable under any --user.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility TRITON_CACHE_DIR=/tmp/triton
USER 1000
WORKDIR /work
ENTRYPOINT ["fastsurf"]
