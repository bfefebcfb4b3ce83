"""Marching. One kernel walks the rays and lists their stretches in the band, and another spreads samples over those.

A tile of rays advances in rounds, each to its next step in an occupied cell, so that the network sees whole tiles.
`stretches` [most steps + 2, count, 2] holds a start and a length for the first crossing, and then for each round; the
last round finds nothing.
"""

import triton
import triton.language as tl

from fastsurf.ops.triton.field import level_at
from fastsurf.ops.triton.launch import clamp, items, kernel, load3, store3

LOOK_AHEAD = tl.constexpr(16)


@triton.jit
def _cell(origin: tl.tensor, direction: tl.tensor, t: tl.tensor, cells: tl.tensor) -> tl.tensor:
    return clamp((origin[:, None] + t * direction[:, None] + 1) * (0.5 * cells), 0.0, cells - 1.0).to(tl.int32)


@kernel("active", "cells", "most_steps")
def walk(
    count: tl.tensor,
    table: tl.tensor,
    levels: tl.tensor,
    active: tl.tensor,
    weights: tl.tensor,
    start_radius: tl.tensor,
    occupied: tl.tensor,
    cells: tl.tensor,
    origins: tl.tensor,
    directions: tl.tensor,
    nears: tl.tensor,
    fars: tl.tensor,
    jitters: tl.tensor,
    step: tl.tensor,
    most_steps: tl.tensor,
    inner: tl.tensor,
    outer: tl.tensor,
    stretches: tl.tensor,
    tallies: tl.tensor,
    depths: tl.tensor,
    hits: tl.tensor,
    BLOCK: tl.constexpr,
    COLUMNS: tl.constexpr,
    LEVELS: tl.constexpr,
    SECANT_STEPS: tl.constexpr,
) -> None:
    """`tallies` [count, 3] takes each ray's rounds, the round of its first crossing, and its length in the band."""
    ray = items(tl.program_id(0), BLOCK)
    live = ray < count
    ox, oy, oz = load3(origins, ray, live)
    dx, dy, dz = load3(directions, ray, live)
    far = tl.load(fars + ray, live, 0.0)
    start = tl.load(nears + ray, live, 0.0) + tl.load(jitters + ray, live, 0.0) * step
    zero = tl.zeros((BLOCK,), tl.float32)
    number = tl.zeros((BLOCK,), tl.int32)
    last, crossing, walking = number - 2, number - 1, live
    last_level, in_band, t_in, level_in, level_out = zero, zero, zero, zero - 1, zero + 1
    rounds = 0
    while tl.max(walking.to(tl.int32)) > 0:
        seeking = walking
        while tl.max(seeking.to(tl.int32)) > 0:
            numbers = number[:, None] + tl.arange(0, LOOK_AHEAD)[None, :]
            ahead = start[:, None] + numbers * step
            inside = (ahead < far[:, None]) & (numbers < most_steps)
            column = _cell(ox, dx, ahead, cells) * cells + _cell(oy, dy, ahead, cells)
            cell = column * cells + _cell(oz, dz, ahead, cells)
            empty = inside & (tl.load(occupied + cell, inside & seeking[:, None], 1) == 0)
            skipped = tl.min(tl.where(empty, LOOK_AHEAD, tl.arange(0, LOOK_AHEAD)[None, :]), 1)
            number += skipped
            seeking &= skipped == LOOK_AHEAD
        t = start + number * step
        walking &= (t < far) & (number < most_steps)
        x, y, z = ox + t * dx, oy + t * dy, oz + t * dz
        now = level_at(table, levels, active, weights, start_radius, x, y, z, walking, BLOCK, COLUMNS, LEVELS)
        before = tl.where(number == last + 1, last_level, outer)

        # The level is taken as linear between steps, which gives the part of each step that is in the band.
        change = tl.where(now == before, 1e-12, now - before)
        enters, leaves = clamp((outer - before) / change, 0.0, 1.0), clamp((inner - before) / change, 0.0, 1.0)
        first = walking & (now < 0) & (crossing < 0)
        length = tl.where(walking & ~first & (tl.minimum(before, now) < outer), tl.abs(enters - leaves) * step, 0.0)
        stretch = stretches + 2 * ((rounds + 1) * count.to(tl.int64) + ray)
        tl.store(stretch, t - step + tl.minimum(enters, leaves) * step, live)
        tl.store(stretch + 1, length, live)
        in_band += length
        crossing, t_in = tl.where(first, rounds, crossing), tl.where(first, t, t_in)
        level_out, level_in = tl.where(first, before, level_out), tl.where(first, now, level_in)
        last, last_level = number, now
        walking &= now >= inner
        number += 1
        rounds += 1

    hit = crossing >= 0
    front, front_level, back, back_level = t_in - step, level_out, t_in, level_in
    for _ in tl.range(SECANT_STEPS, num_stages=1):  # each step needs the last, so prefetching only costs memory
        t = front + (back - front) * front_level / (front_level - back_level)
        x, y, z = ox + t * dx, oy + t * dy, oz + t * dz
        found = level_at(table, levels, active, weights, start_radius, x, y, z, hit, BLOCK, COLUMNS, LEVELS)
        back, back_level = tl.where(found < 0, t, back), tl.where(found < 0, found, back_level)
        front, front_level = tl.where(found < 0, front, t), tl.where(found < 0, front_level, found)
    root = front + (back - front) * front_level / (front_level - back_level)
    # A band may be much thinner than a step, so there the level is taken as linear to and from the root.
    before_root = (root - (t_in - step)) * clamp(outer / level_out, 0.0, 1.0)
    round_root = tl.where(hit, before_root + (t_in - root) * clamp(inner / level_in, 0.0, 1.0), 0.0)
    tl.store(stretches + 2 * ray, root - before_root, live)
    tl.store(stretches + 2 * ray + 1, round_root, live)
    store3(tallies, ray, live, zero + rounds, zero + crossing, in_band + round_root)
    tl.store(depths + ray, tl.where(hit, root, far), live)
    tl.store(hits + ray, hit, live)


@kernel("samples")
def spread(
    count: tl.tensor,
    samples: tl.tensor,
    nears: tl.tensor,
    fars: tl.tensor,
    jitters: tl.tensor,
    stretches: tl.tensor,
    tallies: tl.tensor,
    distances: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """`count` is of all the rays' samples."""
    sample = items(tl.program_id(0), BLOCK)
    live, ray, rays = sample < count, sample // samples, (count // samples).to(tl.int64)
    share = (sample % samples + tl.load(jitters + ray, live, 0.0)) / samples
    rounds, crossing, in_band = load3(tallies, ray, live)
    near = tl.load(nears + ray, live, 0.0)
    t = near + share * (tl.load(fars + ray, live, 0.0) - near)
    left = share * in_band
    placed = ~live
    turn = 0
    while turn < tl.max(rounds):
        stretch = stretches + 2 * (tl.where(turn == crossing, 0, turn + 1) * rays + ray)
        length = tl.load(stretch + 1, ~placed & (turn < rounds), 0.0)
        # Taking every stretch until one is long enough leaves the last, should rounding overshoot them all.
        t = tl.where(length > 0, tl.load(stretch, length > 0, 0.0) + tl.minimum(left, length), t)
        placed |= (length > 0) & (left <= length)
        left -= length
        turn += 1
    tl.store(distances + sample, t, live)
