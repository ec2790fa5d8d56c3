"""Usage: training.py straggler|desert|graph|steps|profiled

PyTorch jobs with known answers. The first three are for torchrun, whose ranks all share one GPU.
"""

import os
import signal
import sys
import time
from collections.abc import Callable

import torch  # type: ignore[import-not-found]
import torch.distributed as dist  # type: ignore[import-not-found]

ROUNDS = 6
DELAY_S = 0.1


def join() -> torch.Tensor:
    """NCCL refuses two ranks on one GPU unless it takes them for ranks of two hosts."""
    os.environ["NCCL_HOSTID"] = f"host{os.environ['RANK']}"
    os.environ.update(NCCL_NET="Socket", NCCL_SOCKET_IFNAME="lo")
    os.environ.update(NCCL_P2P_DISABLE="1", NCCL_SHM_DISABLE="1")
    torch.cuda.set_device(0)
    dist.init_process_group("nccl")
    values = torch.ones(1024, device="cuda")
    dist.broadcast(values, 0)
    torch.cuda.synchronize()
    return values


def straggler() -> None:
    """Rank 1 comes late to each all-reduce."""
    values = join()
    for _ in range(ROUNDS):
        if dist.get_rank() == 1:
            time.sleep(DELAY_S)
        dist.all_reduce(values)
        torch.cuda.synchronize()
    assert values[0].item() == dist.get_world_size() ** ROUNDS
    dist.destroy_process_group()


def desert() -> None:
    """Rank 1 never enqueues the second all-reduce, and is killed while the others wait for it."""
    values = join()
    dist.all_reduce(values)
    torch.cuda.synchronize()
    if dist.get_rank() == 1:
        time.sleep(3)
        os.kill(os.getpid(), signal.SIGKILL)
    dist.all_reduce(values)
    torch.cuda.synchronize()


def graph() -> None:
    """An all-to-all, and one all-reduce among three that are replayed from a graph."""
    values = join()
    dist.all_to_all_single(torch.empty_like(values), values)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        dist.all_reduce(values)
    captured.replay()
    captured.replay()
    dist.all_reduce(values)
    captured.replay()
    assert values[0].item() == dist.get_world_size() ** 4
    del captured
    dist.destroy_process_group()


def train(steps: int) -> float:
    torch.manual_seed(1)
    layers = (torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
    model = torch.nn.Sequential(*layers).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(steps):
        optimiser.zero_grad()
        loss = model(torch.randn(64, 256).cuda()).square().mean()
        loss.backward()
        optimiser.step()
    return float(loss.item())


def steps() -> None:
    print(train(3))


def profiled() -> None:
    """Prints how many kernels torch.profiler sees in the work that `steps` does."""
    torch.cuda.synchronize()
    with torch.profiler.profile() as profile:
        train(3)
    on_device = [event for event in profile.events() if event.device_type.name == "CUDA"]
    print(sum(not event.name.startswith(("Memcpy", "Memset", "Optimizer")) for event in on_device))


MODES: list[Callable[[], None]] = [straggler, desert, graph, steps, profiled]
{mode.__name__: mode for mode in MODES}[sys.argv[1]]()
