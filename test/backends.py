"""Runs a test on each form of the kernels. Without a GPU, Triton's interpreter runs the CUDA form."""

import os

import pytest
import torch

GPU = torch.cuda.is_available()
if not GPU:
    os.environ.setdefault('TRITON_INTERPRET', '1')  # read once, when Triton is imported


@pytest.fixture(params=['numba', 'triton'])
def device(request, monkeypatch):
    if request.param == 'numba':
        return 'cpu'
    pytest.importorskip('triton', minversion=None if GPU else '3.7')
    monkeypatch.setenv('POINT_PERCEPTION_KERNELS', 'triton')
    return 'cuda' if GPU else 'cpu'
