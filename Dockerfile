# The CUDA libraries come as wheels, so the host needs only an NVIDIA driver and the container toolkit.
FROM python:3.13-slim

COPY pyproject.toml README.md /tmp/source/
COPY kernels /tmp/source/kernels
COPY lapeig_gpu /tmp/source/lapeig_gpu

# mpich brings mpiexec. Nothing here uses cuFFT, cuSOLVER for several GPUs, or NVRTC's second build.
ARG EXTRAS=cli,las,pcd,mat,h5ad,mpi,faiss-gpu
RUN pip install --no-cache-dir "/tmp/source[$EXTRAS]" mpich \
    && pip uninstall --yes nvidia-cufft-cu12 \
    && find /usr/local -name 'libcusolverMg.so*' -delete -o -name 'libnvrtc*.alt.so*' -delete \
    && rm -r /tmp/source

COPY benchmarks /opt/lapeig/benchmarks

# Open to every user, because `docker run --user` is how output files get the caller's ownership.
RUN useradd --create-home --uid 1000 lapeig && install -d -m 1777 /cache /data
ENV PYTHONPATH=/opt/lapeig \
    CUPY_CACHE_DIR=/cache/cupy \
    CUDA_CACHE_PATH=/cache/cuda \
    NUMBA_CACHE_DIR=/cache/numba \
    MPLCONFIGDIR=/cache/matplotlib \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

USER 1000
WORKDIR /data
ENTRYPOINT ["lapeig"]
CMD ["--help"]
