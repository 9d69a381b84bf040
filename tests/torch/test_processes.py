"""Two processes on the loopback interface, under DistributedDataParallel and ZeRO."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.torch.pairs import assert_same_bits


@pytest.mark.skipif(sys.platform == "win32", reason="needs the name of the loopback interface")
def test_replicas_keep_equal_weights_through_a_checkpoint(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command = [sys.executable, "-P", Path(__file__).with_name("replica.py")]
    replicas = [subprocess.Popen([*command, rank, tmp_path], env=environment) for rank in "01"]
    try:
        assert [replica.wait(140) for replica in replicas] == [0, 0]
    finally:
        for replica in replicas:
            replica.kill()

    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")
    assert len(first) == 16
    for (case, sharded, restores), end in first.items():
        assert_same_bits(end, second[case, sharded, restores])
        assert_same_bits(end, first[case, sharded, False])
        tolerance = 1e-6 if end.dtype == torch.float32 else 0.03
        torch.testing.assert_close(
            end.float(), first["torch", False, False], rtol=0, atol=tolerance
        )
