"""The tests and timings of checked kernels, for scripts/gpu."""

import json
import re
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from gpu_bench import FINDINGS_STATUS, Bench, Command, Test, require

ROOT = Path(__file__).resolve().parent.parent
CASES, PROGRAMS, WORKLOADS = ROOT / "tests/cases/kernels", ROOT / "tests/cuda/python", ROOT / "scripts/workloads"
ALL = ("--check-launches", "all")
KERNELS = ("stencil", "saxpy", "gather", "tiled", "naive")
LAUNCHES = "1000"
# compute-sanitizer takes over a second for one launch of some kernels.
SANITIZED_LAUNCHES = "2"


def coverage(bench: Bench, folder: Path, least_twins: int = 1) -> str:
    """What the report says was checked, and why the rest was not."""
    processes = json.loads(bench.report(folder, "json"))["processes"]
    twins = sum(process.get("kernels", {}).get("checked", 0) for process in processes)
    lines = re.findall(r"^(?:note: loads|warning: only stores).*", bench.report(folder, "text"), re.MULTILINE)
    remark = "".join(f"\n          {line.split('. To check')[0]}" for line in lines)
    require(twins >= least_twins, f"no twin ran:{remark}")
    return remark


def same_output(command: Command, least_twins: int, bench: Bench, folder: Path) -> str:
    """Runs a program bare and with every launch checked. Its output up to a timing must be equal, bit for bit."""

    def output(launcher: Command, name: str) -> str:
        # CuPy's cache has no PTX. Inductor picks among kernels by timing them, and their sums differ.
        variables = {"CUPY_CACHE_DIR": str(folder / name), "TORCHINDUCTOR_DETERMINISTIC": "1"}
        variables["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        return bench.output([*launcher, *command], folder, 0, **variables).split(" step ")[0]

    with ThreadPoolExecutor() as pool:
        bare, checked = pool.map(output, [[], bench.traced(*ALL)], ["bare-cache", "checked-cache"])
    require(bare == checked, f"printed {checked!r}, not {bare!r}")
    return coverage(bench, folder, least_twins)


def same_output_of_case(case: Path, bench: Bench, folder: Path) -> str:
    flags = " ".join(re.findall(r"^// flags: (.*)$", case.read_text(), re.MULTILINE)).split()
    native = [] if any(flag.startswith("-arch") for flag in flags) else ["-arch=native"]
    bench.output(["nvcc", "-w", case, *flags, *native, "-o", "case"], folder)
    return same_output(["./case"], 1, bench, folder)


def pytorch_assertion(bench: Bench, folder: Path) -> str:
    """PyTorch's kernels have no PTX. Its user must still read that an assertion failed."""
    program = "import torch; torch.nn.Embedding(9, 4).cuda()(torch.tensor([9]).cuda()).sum().item()"
    done = bench.run([*bench.traced(), sys.executable, "-c", program], folder)
    require(done.returncode == FINDINGS_STATUS and "device-side assert triggered" in done.stderr, done.stderr[-2500:])
    findings = bench.findings(folder)
    require([each.get("cuda_error") for each in findings] == ["CUDA_ERROR_ASSERT"], f"the findings are {findings}")
    require("thread_index" in findings[0] and "launch" in findings[0], f"the finding is {findings[0]}")
    require(all(file.suffix == ".cutrace" for file in (folder / "traces").iterdir()), "the dump was left behind")
    return str(findings[0]["message"])


def library_tests() -> Iterator[Test]:
    for name in "thrust-and-cub", "groups-and-matrices", "dynamic-parallelism":
        yield Test(f"all launches: {name}", ["nvcc"], partial(same_output_of_case, CASES / f"clean-{name}.cu"))
    for program, package in ("compiled_model", "triton"), ("cupy_kernels", "cupy"), ("numba_kernels", "numba"):
        command: Command = [sys.executable, PROGRAMS / f"{program}.py"]
        yield Test(f"all launches: {program}", [package], partial(same_output, command, 1))
    for model, package in ("resnet", "torchvision"), ("gpt", "transformers"):
        command = [sys.executable, WORKLOADS / "train.py", model, "1"]
        yield Test(f"all launches: train.py {model}", [package], partial(same_output, command, 0))
    yield Test("an assertion in PyTorch", ["torch"], pytorch_assertion)


def steps(bench: Bench, folder: Path, command: Command) -> dict[str, tuple[str, float]]:
    """Each kernel's sample of its result, and its microseconds per launch."""
    lines = re.findall(r"^(\w+) sample (\S+) step (\S+) us$", bench.output(command, folder), re.MULTILINE)
    return {name: (sample, float(step)) for name, sample, step in lines}


def ratios(bench: Bench, folder: Path, command: Command) -> Iterator[tuple[str, float, float, float]]:
    """Each kernel's name, its bare step, and its time against that by default and with every launch checked."""
    launchers: list[Command] = [[], bench.traced(), bench.traced(*ALL)]
    bare, sampled, checked = (steps(bench, folder, [*launcher, *command]) for launcher in launchers)
    for name, (sample, step) in bare.items():
        require(sample == sampled[name][0] == checked[name][0], f"the results of {name} differ")
        yield name, step, sampled[name][1] / step, checked[name][1] / step


def time_kernels(bench: Bench, folder: Path) -> str:
    bench.output(["nvcc", "-arch=native", "-O2", "-lineinfo", WORKLOADS / "kernels.cu", "-o", "kernels"], folder)
    table, sampled_ratios, checked_ratios = "", [], []
    for kernel in KERNELS:
        ((_, step, sampled, checked),) = ratios(bench, folder, ["./kernels", kernel, LAUNCHES])
        # It refuses some machines.
        done = bench.run(["sh", "-c", f"compute-sanitizer ./kernels {kernel} {SANITIZED_LAUNCHES}"], folder)
        timed = re.search(r" step (\S+) us", done.stdout) if done.returncode == 0 else None
        peer = f"{float(timed[1]) / step:.0f}x" if timed else "did not run"
        table += f"\n          {kernel:8}{step:8.1f} us, default {sampled:.3f}x, all {checked:.3f}x, sanitizer {peer}"
        sampled_ratios.append(sampled)
        checked_ratios.append(checked)
    means = [statistics.geometric_mean(each) for each in (sampled_ratios, checked_ratios)]
    table += f"\n          geometric mean: default {means[0]:.3f}x, all {means[1]:.3f}x{coverage(bench, folder, 5)}"
    require(means[0] <= 1.05 and means[1] <= 1.25 and max(checked_ratios) <= 1.7, f"over the aim:{table}")
    return table


def time_triton(bench: Bench, folder: Path) -> str:
    rows = list(ratios(bench, folder, [sys.executable, WORKLOADS / "triton_kernels.py", LAUNCHES]))
    table = "".join(f"\n          {row[0]:8}{row[1]:8.1f} us, default {row[2]:.3f}x, all {row[3]:.3f}x" for row in rows)
    table += coverage(bench, folder, 2)
    require(all(checked <= 1.1 for *_, checked in rows), f"over the aim:{table}")
    return table


def timings() -> Iterator[Test]:
    yield Test("kernels.cu", ["nvcc"], time_kernels)
    yield Test("triton_kernels.py", ["triton"], time_triton)
