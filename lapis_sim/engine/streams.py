"""Random numbers that repeat with the seed, and that no other part's draws disturb."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from random import Random


class RandomStreams:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._streams: dict[str, Random] = {}

    def stream(self, name: str) -> "Random":
        """The generator that belongs to one part of the model."""
        if name not in self._streams:
            from random import Random

            self._streams[name] = Random(f"{self.seed}/{name}")
        return self._streams[name]

    def draw(self, *key: object) -> float:
        """A number in [0, 1) that depends on the seed and the key, and not on when it is drawn."""
        from hashlib import blake2b

        digest = blake2b(repr((self.seed, key)).encode(), digest_size=6).digest()
        return int.from_bytes(digest) / (1 << 48)
