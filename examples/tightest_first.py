"""A grid algorithm of your own: --set grid.algorithm=examples/tightest_first.py:TightestFirst"""

from lapis_sim import GridAlgorithm


class TightestFirst(GridAlgorithm):
    """The job with the least slack goes first, to the slowest site that is still in time.

    That keeps the fast sites free for jobs that could not do without them.
    """

    def order(self, jobs, view):
        return sorted(jobs, key=lambda job: view.deadline(job) - job.limit)

    def rank(self, job, view):
        for site in sorted(view.sites(job), key=lambda site: site.nodes[0].drone.speed):
            if view.completion(job, site) <= view.deadline(job):
                yield site
