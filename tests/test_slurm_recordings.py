"""`slurm` against two runs of a real controller."""

import gzip
import json
import os
import re
import runpy
from collections import Counter, defaultdict
from datetime import UTC, datetime
from math import floor

import pytest
from support import DATA, ROOT, needs_data

import lapis_sim
from lapis_sim import Scenario, Simulator, SlurmScheduler
from lapis_sim.formats.host_ranges import expand
from lapis_sim.scheduling.slurm.backfill import BackfillPass
from lapis_sim.scheduling.slurm.main_pass import MainPass

pytestmark = needs_data
RUNS = DATA / "slurm"
START = (
    r"sched: Allocate JobId=([\d_]+)\S* NodeList=(\S+)|Started JobId=([\d_]+)\S* in \S+ on (\S+)"
)
END = r"(?:_job_complete:|exhausted for|REQUEST_KILL_JOB) JobId=([\d_]+)"


def unix(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def evidence(run, pattern):
    files = sorted((RUNS / run / "evidence").glob(pattern))
    return [gzip.decompress(file.read_bytes()).decode().splitlines() for file in files]


@pytest.mark.parametrize("run", ["plain", "site"])
def test_the_model_is_as_near_to_slurm_as_slurm_is_to_itself(run):
    found = runpy.run_path(ROOT / "benchmarks" / "real_slurm.py")["compare"](RUNS / run)
    assert found["difference"] <= 1.1 * found["own difference"]
    if run == "site":
        assert found["simulated"] == pytest.approx(found["real"], rel=0.15)


class AsRecorded(SlurmScheduler):
    """Starts what the controller's log says, after it has asked the model what it would start."""

    def attach(self, context):
        super().attach(context)
        self.passes, self.agreed, self.asks_the_model = [], Counter(), False

    def make_pass(self):
        while self.passes and self.passes[0][0] <= self.now:
            _, kind, starts = self.passes.pop(0)
            if self.asks_the_model:
                self.agreed[kind, self.models_starts(kind) == starts] += 1
            for name, nodes in starts.items():
                job = next(j for j in (*self.job_queue, *self.context.life.held) if j.name == name)
                if job.state == "held":
                    self.release_job(job)
                self.start(job, self.shares_on(job, nodes))
                run = self._slurm.runs[job]
                self._nodes.move_end(run, floor(run.end))  # Slurm plans in whole seconds
        if self.passes:
            self.context.clock.call_at(self.passes[0][0], 2, self.request_pass)

    def shares_on(self, job, nodes):
        drones = [drone for drone in self.drone_list if drone.name in nodes]
        if len(shares := self._match_job(job, drones)) < len(nodes):
            demand = self._slurm.pending.bunches[job].entries[0].demand
            usual, demand.layout = (
                demand.layout,
                demand.layout._replace(
                    min_nodes=len(nodes), required=sum(1 << self._nodes.places[d] for d in drones)
                ),
            )
            shares, demand.layout = self._match_job(job, drones), usual
        return shares

    def models_starts(self, kind):
        """In a copy of this process, so that the run stays as recorded."""
        slurm, settings, (answer, out) = self._slurm, self.site.passes, os.pipe()
        if not (child := os.fork()):
            try:
                before, allocator = set(slurm.runs), slurm.allocator
                if kind == "main":
                    one = MainPass(settings, allocator, self.now, allocator.try_to_start)
                    one.run(slurm.in_order(), True)
                else:
                    parts = allocator, slurm._planner, slurm.pending, slurm.entries.areas
                    BackfillPass(settings, self.context.clock, *parts).run(slurm.in_order())
                new = (job for job in slurm.runs if job not in before)
                starts = {j.name: sorted(d.name for d in j.spanned or [j.drone]) for j in new}
                os.write(out, json.dumps(starts).encode())
            finally:
                os._exit(0)
        os.close(out)
        os.waitpid(child, 0)
        with open(answer) as pipe:
            return json.load(pipe)


def as_recorded(run, exact):
    """With the log's times: to the millisecond, or in whole seconds as the controller counts."""
    simulator = Simulator(Scenario.load(RUNS / run), scheduler=AsRecorded)
    trace, scheduler = simulator.context.trace, simulator.scheduler
    submits, starts, ends = {}, {}, {}
    for line in evidence(run, "slurmctld.log.gz")[0]:
        time = round(unix(line[1 : 24 if exact else 20]) - trace.epoch, 3)
        if "Running as primary" in line:
            scheduler.site.boot_time = trace.epoch + time + 0.27 * exact
        elif found := re.search(r"submit_batch_job: JobId=(\d+)", line):
            submits[found[1]] = time
        elif found := re.search(START, line):
            kind, name = "main" if found[1] else "backfill", found[1] or found[3]
            last = scheduler.passes[-1] if scheduler.passes else (0, None)
            if last[1] != kind or time - last[0] > 0.05:
                scheduler.passes.append(last := (time, kind, {}))
            last[2][name], starts[name] = sorted(expand(found[2] or found[4])), last[0]
        elif found := re.search(END, line):
            ends.setdefault(found[1], time)
    numbers = trace.numbers
    for row, name in enumerate(trace.ids if exact else ()):
        late = submits[name.partition("_")[0]] - numbers["submit"][row]
        numbers["submit"][row] += late
        if "begin" in numbers:
            numbers["begin"][row] -= late
        if name in starts:
            numbers["runtime"][row] = ends[name] - starts[name]
            trace.stated_limits.setdefault(row, numbers["limit"][row])
            numbers["limit"][row] += 60
    return simulator


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize(
    ("run", "main", "backfill"), [("plain", (65, 0), (43, 3)), ("site", (168, 1), (43, 2))]
)
def test_the_real_passes_are_reproduced_node_for_node(run, main, backfill):
    simulator = as_recorded(run, exact=True)
    simulator.scheduler.asks_the_model = True
    simulator.run()
    agreed = simulator.scheduler.agreed
    assert (agreed["main", True], agreed["main", False]) == main
    assert (agreed["backfill", True], agreed["backfill", False]) == backfill


def test_sshare_is_reproduced_from_the_recorded_schedule():
    result = as_recorded("site", exact=False).run()
    table, compared = result.table("fair_share"), 0
    for heading, _, *rows in evidence("site", "sshare-*")[:-1]:  # the last is after the run
        taken = unix(heading.split()[1]) - result.summary["epoch"]
        last = table.filter(time=table.filter(table["time"] < taken)["time"].max())
        for _, user, _, _, usage, _, _, factor, *_ in (row.split("|") for row in rows):
            for ours in last.filter(owner=user).iter_rows(named=True):
                assert ours["factor"] == pytest.approx(float(factor), abs=1e-6), (heading, user)
                # sshare also has the jobs that ended since the calculation.
                ended = ended_since(result, user, ours["time"], taken)
                assert ours["usage"] + ended == pytest.approx(float(usage), abs=1), (heading, user)
                compared += 1
    assert compared == 64


def ended_since(result, user, time, taken):
    jobs = result.jobs.filter(owner=user)
    jobs = jobs.filter(jobs["finish_time"].is_between(time, taken, closed="right"))
    seconds = jobs["finish_time"] - jobs["starting_time"].clip(time)
    return (seconds * (1 - 0.693 / 300) ** seconds * jobs["requested_number_of_resources"]).sum()


def test_sprio_is_reproduced_from_the_recorded_schedule():
    simulator, compared = as_recorded("site", exact=False), 0
    for heading, header, *rows in evidence("site", "sprio-*"):
        simulator.advance(unix(heading.split()[1]) - simulator.context.trace.epoch)
        waiting = {job.name.partition("_")[0]: job for job in simulator.scheduler.job_queue}
        for real in (dict(zip(header.split(), row.split(), strict=False)) for row in rows):
            if job := waiting.get(real["JOBID"]):
                text = simulator.scheduler.standing(job).replace(",", "").lower()
                ours = defaultdict(int, re.findall(r"([a-z]+) (\d+)", text))
                for name, column, slack in (
                    ("share", "FAIRSHARE", 0),
                    ("size", "JOBSIZE", 0),
                    ("partition", "PARTITION", 0),
                    ("qos", "QOS", 0),
                    # Slurm's age begins at the pass that sees the job, up to 2 s later.
                    ("age", "AGE", 12),
                    ("priority", "PRIORITY", 12),
                ):
                    assert 0 <= int(ours[name]) - int(real[column]) <= slack, (heading, text)
                compared += 1
    assert compared == 98


@pytest.mark.parametrize("run", ["plain", "site"])
def test_a_folder_of_exports_runs_and_holds(run):
    result = lapis_sim.run(RUNS / run)
    assert (result.summary["scheduler"], lapis_sim.check(result)) == ("slurm", [])
    assert result.summary["jobs_skipped"] == result.summary["jobs_rejected"] == 0
