"""The built-in controllers and decorators, and building them or users' own by name."""

from collections.abc import Callable, Mapping
from math import ceil
from typing import Any

from lapis_sim.settings import plugins
from lapis_sim.settings.typed import Fraction, Period
from lapis_sim.support.errors import InputError

CONTROLLERS = {
    "linear": "cobald.controller.linear:LinearController",
    "relative-supply": "cobald.controller.relative_supply:RelativeSupplyController",
    "cost": f"{__name__}:CostController",
}
DECORATORS = {
    "buffer": "cobald.decorator.buffer:Buffer",
    "standardiser": "cobald.decorator.standardiser:Standardiser",
    "limiter": "cobald.decorator.limiter:Limiter",
    "coarser": "cobald.decorator.coarser:Coarser",
    "logger": "cobald.decorator.logger:Logger",
}


class CostController:
    """Asks for one drone more than is in use, then two, and so on, while the drones are well used.

    Otherwise the demand falls to what is in use, and the step shrinks again.
    """

    def __init__(self, target: Any, utilisation: Fraction = 0.8, interval: Period = 60.0) -> None:
        self.target = target
        self.utilisation = utilisation
        self.interval = interval
        self.step = 1

    def regulate(self, interval: float) -> None:
        pool = self.target
        in_use = pool.allocation * pool.supply
        if pool.utilisation < self.utilisation:
            pool.demand = ceil(in_use - 1e-9)
            self.step = max(self.step - 1, 1)
        elif pool.supply >= pool.demand:  # the last step has arrived
            before, pool.demand = pool.demand, max(int(in_use) + self.step, pool.supply)
            self.step += pool.demand > before


def build(
    name: str | Callable[..., Any], what: str, target: Any, settings: Mapping[str, Any], key: str
) -> Any:
    """A controller or decorator around `target`."""
    known = CONTROLLERS if what == "controller" else DECORATORS
    factory = plugins.load(name, what, known) if isinstance(name, str) else name
    try:
        return factory(target, **plugins.settings_for(factory, settings, key))
    except (AssertionError, ValueError) as error:  # how COBalD refuses its arguments
        if isinstance(error, InputError):
            raise
        raise InputError(f"{key}: the {what} refuses these values ({error!r})") from None


def is_stock(kind: type | None) -> bool:
    """Whether the class is one of the built-in ones itself."""
    name = kind and f"{kind.__module__}:{kind.__name__}"
    return name in CONTROLLERS.values() or name in DECORATORS.values()
