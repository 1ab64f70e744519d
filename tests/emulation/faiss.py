"""FAISS's GPU entry points over faiss-cpu, so that the product's own call runs."""

import ctypes
from types import SimpleNamespace

import numpy as np


def _array(address, shape, kind):
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(kind)), shape)


def with_gpu_calls(faiss):
    def brute_force_knn(resources, job):
        assert resources.streams == [(job.device, 0)] and 0 < job.k <= 2048
        assert job.vectorsRowMajor and job.queriesRowMajor and not job.use_cuvs
        assert (job.vectorType, job.queryType, job.outIndicesType) == ("float32", "float32", "int64")
        queries = _array(job.queries, (job.numQueries, job.dims), ctypes.c_float)
        vectors = _array(job.vectors, (job.numVectors, job.dims), ctypes.c_float)
        distances, indices = faiss.knn(queries, vectors, job.k, job.metric)
        _array(job.outDistances, distances.shape, ctypes.c_float)[:] = distances
        _array(job.outIndices, indices.shape, ctypes.c_int64)[:] = indices

    def make_resources():
        streams = []
        return SimpleNamespace(
            streams=streams,
            setTempMemory=int,
            setPinnedMemory=int,
            setDefaultStream=lambda *pair: streams.append(pair),
        )

    return SimpleNamespace(
        knn=faiss.knn,
        METRIC_L2=faiss.METRIC_L2,
        DistanceDataType_F32="float32",
        IndicesDataType_I64="int64",
        StandardGpuResources=make_resources,
        GpuDistanceParams=SimpleNamespace,
        bfKnn=brute_force_knn,
        cast_integer_to_cudastream_t=int,
        cast_integer_to_float_ptr=int,
        cast_integer_to_idx_t_ptr=int,
    )
