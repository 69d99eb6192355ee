"""Jobs of several ranks: failing, restarting, and being queued again."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from helpers import python, save

from dctvision.training import machine

FAILS_ONCE = b"""
import os, sys, torch
from dctvision.training.rendezvous import join
join("gloo")
total, rank = torch.ones(1), torch.distributed.get_rank()
torch.distributed.all_reduce(total)
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    os._exit(1)
open(f"{sys.argv[1]}/{rank}", "w").write(str(int(total)))
torch.distributed.destroy_process_group()
"""


def test_ranks_join_again_after_a_restart(tmp_path):
    launch = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"
    python(*launch.split(), "--max-restarts=1", save(tmp_path / "job.py", FAILS_ONCE), tmp_path)
    assert [(tmp_path / rank).read_text() for rank in "01"] == ["2", "2"]


def test_a_gpu_rank_that_fails_does_not_wait_for_the_others(monkeypatch):
    gpu, partings = machine.Machine("cpu"), []
    gpu.device = torch.device("cuda")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(machine, "join", lambda _: None)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: partings.append(1))
    with pytest.raises(MemoryError), gpu.joined():
        raise MemoryError
    assert not partings
    with gpu.joined():
        pass
    assert partings == [1]


STAND_INS = {
    "scontrol": 'if [ "$1" = show ]; then echo node1; else echo "scontrol $*" >> log; fi',
    "scancel": 'echo "scancel $*" >> log; kill -TERM "$(cat pid)"',
    "srun": """trap 'sleep 0.2; echo saved >> log; exit 143' TERM
        echo "srun $*" >> log; echo $$ > pid
        while [ -z "$STATUS" ]; do sleep 0.02; done; exit $STATUS""",
}


@pytest.mark.parametrize("status", [None, 0, 1])
def test_the_slurm_script_is_queued_again_only_at_its_time_limit(tmp_path, status):
    page = (Path(__file__).parents[1] / "docs/training.md").read_text()
    script = re.search(r"```sh\n(#!/bin/bash\n#SBATCH.*?)```", page, re.DOTALL)[1]
    for name, body in STAND_INS.items():
        save(tmp_path / name, f"#!/bin/bash\n{body}\n".encode()).chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}:{os.defpath}",
        "STATUS": "" if status is None else str(status),
    }
    variables |= {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "64"}
    job = subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=variables)
    if status is None:
        while job.poll() is None and not (tmp_path / "pid").exists():
            time.sleep(0.02)
        time.sleep(0.1)
        job.send_signal(getattr(signal, "SIG" + re.search(r"--signal=B:(\w+)@", script)[1]))
    returned = job.wait(30)
    started, *then = (tmp_path / "log").read_text().splitlines()
    assert "--cpus-per-task 64" in started
    if status is None:
        assert then == ["scancel --signal=TERM 7", "saved", "scontrol requeue 7"]
    else:
        assert (returned, then) == (status, [])
