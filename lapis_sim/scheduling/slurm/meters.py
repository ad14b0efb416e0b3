"""Usage as slurmctld sums it: decayed and charged once in each PriorityCalcPeriod."""

from datetime import UTC, datetime, timedelta
from math import ceil, floor, inf, log

from lapis_sim.engine.clock import Clock
from lapis_sim.scheduling.slurm.site import Priorities

_MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}


class Periods:
    """Calculation number n is at `boot + n * length`, after the passes of that instant."""

    __slots__ = ("_boot", "_clock", "_epoch", "_resets", "_second", "gain", "kept", "length")

    def __init__(self, clock: Clock, settings: Priorities, boot: float, epoch: float) -> None:
        self._clock, self._boot, self._epoch = clock, boot, epoch
        self.length, self._resets = settings.calc_period, settings.usage_reset_period
        # Slurm's own rounding of ln 2
        self._second = 1 - 0.693 / settings.decay_half_life if settings.decay_half_life else 1.0
        #: What a calculation leaves of usage, and what it charges for a whole period
        self.kept = self._second**self.length
        self.gain = self.charge(self.length)

    def without_decay(self) -> "Periods":
        settings = Priorities(decay_half_life=0, calc_period=self.length)
        return Periods(self._clock, settings, self._boot, self._epoch)

    @property
    def halflife(self) -> float:
        return log(0.5) / log(self._second) if 0 < self._second < 1 else inf

    def charge(self, seconds: float) -> float:
        return float(seconds * self._second**seconds)

    @property
    def last(self) -> int:
        """The number of the last calculation."""
        return ceil((self._clock.time - self._boot) / self.length) - 1

    def time_of(self, number: int) -> float:
        return self._boot + number * self.length

    def last_reset(self, number: int) -> int | None:
        """The last calculation up to this one that began with clearing all usage."""
        if self._resets == "none":
            return None
        now = datetime.fromtimestamp(self._epoch + self.time_of(number), UTC)
        day = now.replace(hour=0, minute=0, second=0, microsecond=0)
        if self._resets == "weekly":
            day -= timedelta(day.isoweekday() % 7)
        elif months := _MONTHS.get(self._resets):
            day = day.replace(month=floor((day.month - 1) / months) * months + 1, day=1)
        return ceil((day.timestamp() - self._epoch - self._boot) / self.length)


class Meter:
    """The usage of one association or limit. It is brought up to date only when it is touched."""

    __slots__ = ("_ended", "_first", "_jobs", "_joining", "_number", "_steady", "_usage", "periods")

    def __init__(self, periods: Periods, usage: float = 0.0) -> None:
        self.periods, self._number, self._usage = periods, periods.last, usage
        #: The rates of the jobs that ran at the last calculation, and of those started since
        self._steady = self._joining = 0.0
        #: What the next calculation will charge the latter, and what jobs paid as they ended
        self._first = self._ended = 0.0
        self._jobs = 0

    def usage(self, number: int) -> float:
        """As of that calculation, which must be the last."""
        if number != self._number:
            reset = self.periods.last_reset(number)
            if reset is not None and reset > self._number:
                self._advance(reset - 1)
                self._usage = self._ended = 0.0
            self._advance(number)
        return self._usage

    def raw(self, number: int) -> float:
        """With what has ended since, as `sshare` shows it."""
        return self.usage(number) + self._ended

    def add(self, usage: float) -> None:
        """From before the run."""
        self._usage += usage

    def _advance(self, number: int) -> None:
        if (steps := number - self._number - 1) < 0:
            return
        kept, gain = self.periods.kept, self.periods.gain
        usage = (self._usage + self._ended) * kept + self._steady * gain + self._first
        self._steady = self._steady + self._joining if self._jobs else 0.0
        if steps:
            left = kept**steps
            periods = (1 - left) / (1 - kept) if kept < 1 else steps
            usage = usage * left + self._steady * gain * periods
        self._usage, self._number = usage, number
        self._joining = self._first = self._ended = 0.0

    def start(self, number: int, rate: float, now: float) -> None:
        self.usage(number)
        periods = self.periods
        self._jobs += 1
        self._joining += rate
        self._first += rate * periods.charge(periods.time_of(number + 1) - now)

    def stop(self, number: int, rate: float, start: float, now: float) -> None:
        self.usage(number)
        periods = self.periods
        calculated = periods.time_of(number)
        self._jobs -= 1
        self._ended += rate * periods.charge(now - max(start, calculated))
        if not self._jobs:  # so that no rounding is left over
            self._steady = self._joining = self._first = 0.0
        elif start > calculated:
            self._joining -= rate
            self._first -= rate * periods.charge(calculated + periods.length - start)
        else:
            self._steady -= rate
