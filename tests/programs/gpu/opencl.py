"""Usage: opencl.py work|kill|hang

OpenCL work whose answers come from OpenCL's own events. Each rank writes them to answers.RANK.
"""

# mypy: ignore-errors
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pyopencl as cl
from mpi4py import MPI

SOURCE = """
kernel void relax(global float *x, int n) { for (int i = 0; i < n; i++) x[0] = x[0] * 0.5f + 1; }
kernel void scale(global float *x) { x[get_global_id(0)] *= 2; }
kernel void stuck(global volatile float *x) { while (x[1] >= 0) {} }
"""
ITEMS = 1 << 16

mode = sys.argv[1]
world = MPI.COMM_WORLD
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
profiled = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
plain = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build()
relax, scale, stuck = program.relax, program.scale, program.stuck
host = np.ones(ITEMS, np.float32)
device = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)

cl.enqueue_copy(plain, device, host)
events = []
for _ in range(5):
    events.append(relax(profiled, (1,), None, device, np.int32(2_000_000 * (1 + world.rank))))
    profiled.finish()
    world.Barrier()
for _ in range(3):
    scale(plain, (ITEMS,), None, device)
cl.enqueue_fill_buffer(plain, device, np.float32(3), 0, 4).wait()
cl.enqueue_copy(plain, host, device)
assert host[0] == 3 and host[1] == 8
try:
    scale(plain, (ITEMS,), (ITEMS - 1,), device)
    sys.exit("a launch that cannot work was accepted")
except cl.Error:
    pass

times = [event.profile.end - event.profile.start for event in events]
Path(f"answers.{world.rank}").write_text(json.dumps(times))
world.Barrier()
if mode == "kill":
    time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGKILL)
if mode == "hang":
    threading.Timer(2, os.kill, (os.getpid(), signal.SIGKILL)).start()
    if world.rank == 1:
        stuck(plain, (1,), None, device)
        scale(plain, (ITEMS,), None, device)
        plain.finish()
    world.Barrier()
