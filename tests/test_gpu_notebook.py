"""`harness.bench` and `harness.compare` on a real GPU, which they need to themselves.

Each script runs in a process of its own, as a context in pytest's would count as another process in later tests.
"""

import subprocess
import sys

import pytest
from support import ENVIRONMENT

pytestmark = pytest.mark.gpu

START = '''
import os, signal, threading, time
import cupy, pytest, torch, harness

kernel = cupy.RawKernel("""
extern "C" __global__ void spin() {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < 200000);
}""", "spin")
spin = lambda: kernel((1,), (1,), ())
x = torch.randn(2**20, device="cuda")

def reads_right(f=spin, method="cupti", seconds=200e-6):
    found = harness.bench(f)
    assert found.method == method and seconds < found.median < 1.15 * seconds, found
'''

STREAMS_AND_FAULTS = """
reads_right()
side = cupy.cuda.Stream(non_blocking=True)

def on_both():
    spin()
    side.wait_event(cupy.cuda.get_current_stream().record())
    with side:
        spin()

reads_right(on_both, seconds=400e-6)
with side, torch.cuda.stream(stream := torch.cuda.Stream()), torch.no_grad():
    reads_right()
    state, handler = torch.cuda.get_rng_state(), signal.getsignal(signal.SIGINT)
    dropout = lambda: torch.nn.functional.dropout(x)
    assert harness.compare(dropout, dropout).values == "identical"
    assert torch.equal(torch.cuda.get_rng_state(), state) and signal.getsignal(signal.SIGINT) is handler
    assert torch.cuda.current_stream() == stream and cupy.cuda.get_current_stream() == side
    assert not torch.is_grad_enabled()

assert any("gaps" in cause for cause in harness.bench(lambda: x.sum().item()).disturbances)
with pytest.raises(harness.HarnessError, match="launched nothing"):
    harness.bench(lambda: x.view(-1))
calls = [0] * 10
with pytest.raises(IndexError):
    harness.bench(lambda: (spin(), calls.pop()))
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
with pytest.raises(KeyboardInterrupt):
    for _ in range(200):
        harness.bench(spin)
reads_right()

y = cupy.from_dlpack(x)
assert harness.compare(lambda: 2 * x, lambda: 2 * y).values == "identical"
assert harness.compare(spin, lambda: (spin(), spin())).verdict == "slower"
free = torch.cuda.mem_get_info()[0]
for _ in range(20):
    harness.bench(lambda: 2 * x)
assert torch.cuda.mem_get_info()[0] >= free - 2**23
"""

PROFILER = """
def profiled(meanwhile=lambda: None):
    with torch.profiler.profile() as profile:
        spin()
        meanwhile()
        spin()
        torch.cuda.synchronize()
    times = [event.device_time for event in profile.events() if event.name == "spin"]
    assert len(times) >= 2 and all(190 < each < 230 for each in times), times

if {bench_first}:
    reads_right()
profiled()
reads_right()
profiled(lambda: reads_right(method="events"))
reads_right()
profiled()
"""


@pytest.mark.parametrize(
    "script",
    [STREAMS_AND_FAULTS, PROFILER.format(bench_first=True), PROFILER.format(bench_first=False)],
    ids=["streams_and_faults", "bench_then_profiler", "profiler_then_bench"],
)
def test_in_a_users_process(script):
    command = [sys.executable, "-c", START + script]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
