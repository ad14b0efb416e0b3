"""What a grid adds to the summary of a run, and its table of sites."""

from math import inf

from lapis_sim.grid.admission import GridWithAdmission
from lapis_sim.model.job import COMPLETED


def record_figures(grid: GridWithAdmission) -> None:
    recorder = grid.context.recorder
    ended = [
        (f <= d and s is COMPLETED, f > d)
        for f, d, s in zip(recorder.finish, grid.deadlines, recorder.state, strict=True)
    ]
    masters = sum(map(len, grid.catalogue.masters.values()))
    recorder.figures |= {
        "satisfiability": sum(met for met, _ in ended) / len(ended) if ended else None,
        "deadline_misses": sum(late for _, late in ended),
        "refusals": dict(grid.refusals.most_common()),
        "bytes_staged": grid.transfers.staged,
        "bytes_pushed": grid.transfers.pushed,
        "replicas_made": grid.transfers.copies,
        "replicas_at_end": sum(len(site.store.files) for site in grid.sites.values()) - masters,
    }
    for site in grid.sites.values():
        recorder.add_row(
            "sites",
            site=site.name,
            cores=sum(node.drone.cores for node in site.nodes),
            storage_gb=site.store.size / 1e9 if site.store.size < inf else None,
            used_gb=site.store.used / 1e9,
            files=len(site.store.files),
            evictions=site.store.evictions,
        )
