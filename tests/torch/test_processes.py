"""Processes on the loopback interface: replicas of a model, and shards of one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.torch.pairs import assert_same_bits

pytestmark = pytest.mark.skipif(
    sys.platform == "win32", reason="needs the name of the loopback interface"
)


def run(module, ranks, *arguments):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command, root = [sys.executable, "-m", f"tests.torch.{module}"], Path(__file__).parents[2]
    processes = [
        subprocess.Popen([*command, str(rank), *arguments], env=environment, cwd=root)
        for rank in range(ranks)
    ]
    try:
        assert [process.wait(280) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()


def test_shards_take_torchs_steps_and_resume_on_another_number_of_ranks(tmp_path):
    for ranks in (2, 1):
        run("shards", ranks, str(ranks), tmp_path)


def test_replicas_keep_equal_weights_through_a_checkpoint(tmp_path):
    run("replica", 2, tmp_path)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")
    assert len(first) == 16
    for (case, sharded, restores), end in first.items():
        assert_same_bits(end, second[case, sharded, restores])
        assert_same_bits(end, first[case, sharded, False])
        tolerance = 1e-6 if end.dtype == torch.float32 else 0.03
        torch.testing.assert_close(
            end.float(), first["torch", False, False], rtol=0, atol=tolerance
        )
