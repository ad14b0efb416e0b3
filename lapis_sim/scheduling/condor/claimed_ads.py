"""The ads of claimed slots, which also tell of the job that runs and of its submitter."""

from collections.abc import Callable, Mapping
from typing import Any

from lapis_sim.matching.attributes import Attributes
from lapis_sim.matching.formula import PairFormula
from lapis_sim.matching.text import Source, simulated, to_source
from lapis_sim.model.job import Job
from lapis_sim.running.context import Context
from lapis_sim.scheduling.condor.accountant import Accountant, Submitter
from lapis_sim.scheduling.condor.claims import Claim
from lapis_sim.scheduling.condor.groups import Groups


class ClaimedAds:
    """:param attributes: a set of its own, since this adds to it"""

    def __init__(
        self,
        context: Context,
        attributes: Attributes,
        claims: Mapping[Job, Claim],
        accountant: Accountant,
        groups: Groups,
    ) -> None:
        self._context, self._claims, self.attributes = context, claims, attributes
        self._accountant, self._groups = accountant, groups
        #: The pair that is being judged; the first is None for an idle slot
        self.victim: Job | None = None
        self.challenger: Submitter | None = None
        self.current_ranks: dict[Job, float] = {}
        self._add_attributes(attributes)

    def formula(self, text: str, of_job: bool = False) -> PairFormula:
        return PairFormula(self.attributes, simulated(text), of_job)

    def _add_attributes(self, attributes: Attributes) -> None:
        epoch = self._context.trace.epoch

        def quota(user: Submitter) -> float | None:
            return self._groups.quota(user.group) if self._groups else None

        def in_use(user: Submitter) -> float | None:
            return self._accountant.group_usage[user.group] if self._groups else None

        def of_victim(get: Callable[[Job, Submitter], Any]) -> Callable[[Any], Source]:
            def source(_: object) -> Source:
                job = self.victim
                return (
                    None if job is None else to_source(get(job, self._claims[job].queue.submitter))
                )

            return source

        def of_challenger(get: Callable[[Submitter], Any]) -> Callable[[Any], Source]:
            return lambda _: to_source(get(self.challenger)) if self.challenger else None

        for side, getters in (
            (
                attributes.drones.live,
                {
                    "remoteowner remoteuser": of_victim(lambda job, user: user.user),
                    "accountinggroup": of_victim(lambda job, user: user.name),
                    "remotegroupquota": of_victim(lambda job, user: quota(user)),
                    "remotegroupresourcesinuse": of_victim(lambda job, user: in_use(user)),
                    "state": lambda _: to_source("Claimed" if self.victim else "Unclaimed"),
                    "activity": lambda _: to_source("Busy" if self.victim else "Idle"),
                    "remoteuserprio": of_victim(lambda job, user: user.effective_priority),
                    "remoteuserresourcesinuse": of_victim(lambda job, user: user.usage),
                    "remotegroup remotenegotiatinggroup": of_victim(
                        lambda job, user: user.group or "<none>"
                    ),
                    "currentrank": of_victim(lambda job, user: self.current_ranks.get(job, 0.0)),
                    "jobstart enteredcurrentactivity": of_victim(
                        lambda job, _: int(epoch + job.start_time)
                    ),
                    "enteredcurrentstate": of_victim(
                        lambda job, _: int(epoch + self._claims[job].since)
                    ),
                    "totaljobruntime": of_victim(
                        lambda job, _: int(self._context.clock.time - job.start_time)
                    ),
                },
            ),
            (
                attributes.jobs.computed,
                {
                    "submitteruserprio submittorprio": of_challenger(
                        lambda user: user.effective_priority
                    ),
                    "submitteruserresourcesinuse": of_challenger(lambda user: user.usage),
                    "submittergroupquota": of_challenger(quota),
                    "submittergroupresourcesinuse": of_challenger(in_use),
                    "submittergroup submitternegotiatinggroup": of_challenger(
                        lambda user: user.group or "<none>"
                    ),
                },
            ),
        ):
            side.update({name: get for names, get in getters.items() for name in names.split()})
