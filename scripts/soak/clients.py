"""Simulated and real clients, and the plaintext record of what they reported."""

from __future__ import annotations

import asyncio
import random
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from deployment import DEVICES, EPOCH_SECONDS, THRESHOLD, Timetable, current_epoch, sealed_at, sleep_until
from processes import Fault, Star

Value = tuple[str, ...]

WAVE_OFFSETS = (0.2, 2.2, 4.2, 6.2)
WAVE_CLIENTS = 40
# Hostile reports in each wave.
CORRUPT = {"share": 2, "ciphertext": 2, "value": 2, "commitment": 2, "replay": 2, "shadow": 2, "hijack": THRESHOLD}
# An epoch has groups well above the threshold, near it and below it, at both layers.
PLATFORMS = {"windows": 55, "linux": 27, "macos": 12, "bsd": 5, "haiku": 1}
CRASHES = {"memory": 50, "gpu": 25, "assert": 12, "stack": 9, "other": 4}


@dataclass
class Truth:
    """What was sent in one epoch."""

    honest: Counter[Value] = field(default_factory=Counter)
    waves: int = 0
    from_devices: int = 0


def draw(rng: random.Random) -> Value:
    return tuple(rng.choices(list(layer), list(layer.values()))[0] for layer in (PLATFORMS, CRASHES))


class Clients:
    def __init__(self, star: Star, timetable: Timetable, seed: int) -> None:
        self.star = star
        self.timetable = timetable
        self.seed = seed
        self.truth: defaultdict[int, Truth] = defaultdict(Truth)
        self.wave_started = asyncio.Event()
        self.reruns = 0
        self.late_waves = 0
        self.failed_seals = 0

    def excuse(self, started: float, complaint: str) -> None:
        """A client may fail because of a kill, or because its epoch ended under it, and for nothing else."""
        if started >= self.timetable.calm and started // EPOCH_SECONDS == current_epoch():
            raise Fault(f"with every server up, {complaint}")

    async def simulate(self, offset: float) -> None:
        """Sends a wave at this offset into each epoch."""
        for number, epoch in enumerate(self.timetable.epochs):
            await sleep_until(epoch * EPOCH_SECONDS + offset)
            await self.wave(epoch, f"wave-{offset}.csv", random.Random(f"{self.seed} wave {number} {offset}"))

    async def wave(self, epoch: int, table: str, rng: random.Random) -> None:
        """Reruns one seed until a whole run is acknowledged. Whatever the failed runs stored is then a replay."""
        values = [draw(rng) for _ in range(WAVE_CLIENTS)]
        (self.star.folder / table).write_text("platform,crash\n" + "".join(f"{','.join(v)}\n" for v in values))
        command = (
            f"simulate {table} --task simulated.toml --trial-login login.key --send --connections 4"
            f" --threads 1 --epoch {epoch} --seed {rng.getrandbits(63)}"
        ) + "".join(f" --corrupt {kind}={count / WAVE_CLIENTS}" for kind, count in CORRUPT.items())
        self.wave_started.set()
        while True:
            # The randomness server has moved on from a late wave's epoch. Its key gives the same bytes.
            started, is_late = time.time(), current_epoch() > epoch
            outcome = await self.star.run(f"{command} --key unerased.key" if is_late else command)
            if outcome.code == 0:
                break
            self.excuse(started, f"a wave failed: {outcome.err}")
            if time.time() > sealed_at(epoch) - 2:
                raise Fault(f"a wave of epoch {epoch} was never acknowledged: {outcome.err}")
            self.reruns += 1
            await asyncio.sleep(0.5)
        refused = CORRUPT["commitment"]
        totals = f"{WAVE_CLIENTS + sum(CORRUPT.values()) - refused} reports stored, {refused} refused"
        if not outcome.out.startswith(totals):
            raise Fault(f"a wave should end with {totals}, and not: {outcome.out}")
        self.late_waves += is_late
        self.truth[epoch].honest.update(values)
        self.truth[epoch].waves += 1

    async def device(self, name: str) -> None:
        """A real client: it fetches its task from the directory, logs in deniably, and keeps an outbox.

        A report counts as sent from the moment that the client says it is sealed.
        """
        rng = random.Random(f"{self.seed} {name}")
        command = (
            f"report --directory directory/directory.toml --task soak --outbox {name}"
            f" --user {name} --device phone --device-key {name}.key"
        ) + (" --prekey" if DEVICES.index(name) % 2 else "")
        last_sealed, is_empty = 0, True
        await sleep_until(self.timetable.start + rng.uniform(0, 2))
        while time.time() < self.timetable.end or not is_empty:
            started, epoch, value = time.time(), current_epoch(), draw(rng)
            # Not at the very end, or the report could fall in an epoch that is not checked.
            is_sealing = epoch > last_sealed and started < self.timetable.end - EPOCH_SECONDS / 2
            outcome = await self.star.run(f"{command} {' '.join(value) if is_sealing else '--flush'}")
            if sealed := re.search(r"Sealed a report for epoch (\d+)", outcome.err):
                last_sealed = int(sealed[1])
                self.truth[last_sealed].honest[value] += 1
                self.truth[last_sealed].from_devices += 1
            elif is_sealing:
                self.failed_seals += 1
                self.excuse(started, f"{name} sealed nothing: {outcome.err}")
            if "expired unacknowledged" in outcome.err:
                raise Fault(f"{name} lost a report: {outcome.err}")
            if outcome.code != 0 or "warning" in outcome.err:
                self.excuse(started, f"{name} complained: {outcome.err}")
            is_empty = ", 0 waiting" in outcome.err
            await asyncio.sleep(rng.uniform(1, 3))
