"""What is for sale: kinds of nodes and cloud pools, each with its price."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from lapis_sim.pools.settings import PoolSettings
from lapis_sim.scenario import parse_setting, read_toml
from lapis_sim.settings.typed import Period, PositiveCount, Quantity, convert, normal_key
from lapis_sim.support.errors import InputError, excerpt

YEAR = 365 * 86400.0
Offers = Mapping[str, Mapping[str, Any]] | str | os.PathLike[str]
#: Keys of a pool that would mislead in an offer
_INSTEAD = {
    "price": "give `price_each` to buy a node, or `price_per_hour` to rent or run one",
    "count": "the plan chooses it; `most` sets a limit",
    "members": "an offer is one kind of node",
}


class PricedOffer(PoolSettings, frozen=True, kw_only=True):
    """An `[offers.NAME]` table: a pool whose count is open."""

    price_each: Quantity = 0.0
    service_life: Period | None = None
    price_per_hour: Quantity = 0.0
    most: PositiveCount | None = None
    step: PositiveCount = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cores is None and self.file is None:
            raise InputError("an offer needs `cores`, or a `file`")
        if self.dynamic and (self.price_each or not self.price_per_hour):
            raise InputError("a cloud pool has a `price_per_hour`, and no `price_each`")
        if not (self.price_each or self.price_per_hour):
            raise InputError("an offer needs `price_each` or `price_per_hour`")
        if self.service_life and not self.price_each:
            raise InputError("`service_life` needs a `price_each` to spread over it")
        if self.supply and not self.dynamic:
            raise InputError("a `supply` sets the count, which the plan is to choose")
        if self.most is not None and self.most < self.step:
            raise InputError("`most` is less than one `step`")

    @property
    def yearly_price(self) -> float:
        """Of one node. A cloud pool has none: it costs what the run used."""
        if self.dynamic:
            return 0.0
        years = self.service_life / YEAR if self.service_life else 5
        return self.price_each / years + self.price_per_hour * YEAR / 3600

    def pool(self, count: int) -> PoolSettings:
        own = {key: getattr(self, key) for key in PoolSettings.__struct_fields__}
        return msgspec.structs.replace(
            PoolSettings(**own), count=count, price=self.price_per_hour, init=min(self.init, count)
        )


def read_offers(offers: Offers) -> dict[str, PricedOffer]:
    """From tables by name, or from a file that has them under `[offers]`."""
    if isinstance(offers, Mapping):
        return _converted(offers, Path())
    path = Path(offers)
    tables = {normal_key(name): table for name, table in read_toml(path).items()}
    try:
        if tables.keys() != {"offers"}:
            raise InputError("a file of offers has tables such as [offers.NAME], and nothing else")
        return _converted(tables["offers"], path.parent)
    except InputError as error:
        raise InputError.at(path, None, str(error)) from None


def _converted(offers: Any, folder: Path) -> dict[str, PricedOffer]:
    tables: dict[str, dict[str, Any]] = convert(offers, dict[str, dict[str, Any]], "offers")
    if not tables:
        raise InputError("there are no offers")
    for name, table in tables.items():
        for key in sorted(_INSTEAD.keys() & set(map(normal_key, table))):
            raise InputError(f"offers.{name} has no `{key}`: {_INSTEAD[key]}")
    return convert(tables, dict[str, PricedOffer], "offers", folder)


def parse_offers(texts: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Tables from texts such as `fat cores=64 memory=256 GiB price_each=9000`."""
    offers: dict[str, dict[str, Any]] = {}
    for text in texts:
        name, *settings = re.split(r"[\s,]+(?=[\w.:-]+=)", re.sub(r"\s*=\s*", "=", text.strip()))
        if "=" in name or not settings:
            example = "'NAME cores=64 memory=256GiB price_each=9000'"
            raise InputError(f"an offer reads like {example}, not {excerpt(text)}")
        if (name := name.removesuffix(":")) in offers:
            raise InputError(f"two offers are called {name}")
        table = offers[name] = {}
        for key, value in map(parse_setting, settings):
            outer, _, inner = key.partition(".")
            if normal_key(key) in ("partitions", "features") and isinstance(value, str):
                value = re.split(r"\s*,\s*", value)
            holder = table.setdefault(outer, {}) if inner else table
            if not isinstance(holder, dict) or (inner or outer) in holder:
                raise InputError(f"offers.{name}.{key} is given twice")
            holder[inner or outer] = value
    return offers
