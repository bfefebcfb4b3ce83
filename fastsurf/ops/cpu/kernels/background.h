// The background model: colour and opacity on one dense grid over all space beyond the unit sphere.
#pragma once
#include "scatter.h"

constexpr int64_t kRaysPerBackgroundTask = 64;

// Writes the contracted positions [kShells] of one ray's samples, which are evenly spaced in inverse radius, and their
// colour and alpha [kShells, kRowWidth].
inline void sample_shells(const float* table, const GridLevel& grid, Vec3 origin, Vec3 direction, float jitter,
                          Vec3* points, float* values) {
  const Vec3 closest = origin - direction * dot(origin, direction);
  const uint32_t n = grid.resolution;
  for (int first = 0; first < kShells; first += kLanes) {
    const Floats inverse = 1 - (to_floats(lane_numbers() + first) + jitter) / kShells;
    const Floats along = square_root(clamped(1 - dot(closest, closest) * inverse * inverse, 0.f, 1.f));
    const Floats radius = 1 - inverse / 2;
    Floats x[3], t[3];
    Uints cell[3], rows[8];
    for (int axis = 0; axis < 3; ++axis) {
      x[axis] = ((&closest.x)[axis] * inverse + (&direction.x)[axis] * along) * radius;
      const Floats position = clamped(x[axis] * 0.5f + 0.5f, 0.f, 1.f) * grid.scale + 0.5f;
      cell[axis] = (Uints)truncated(position);
      t[axis] = position - to_floats((Ints)cell[axis]);
    }
    for (uint32_t c = 0; c < 8; ++c)
      rows[c] = row_in_level(cell[0] + (c & 1), (cell[1] + (c >> 1 & 1)) * n, (cell[2] + (c >> 2)) * n * n, Ints{}, Uints{} + grid.rows);
    for (int s = 0; s < kLanes; ++s)
      for (int c = 0; c < 8; c += 2) fetch_ahead(table + kRowWidth * size_t(rows[c][s]));
    for (int s = 0; s < kLanes; ++s) {
      auto mix = [](Quad a, Quad b, float t) { return a + t * (b - a); };
      auto edge = [&](int c) { return mix(load<Quad>(table + kRowWidth * size_t(rows[c][s])), load<Quad>(table + kRowWidth * size_t(rows[c + 1][s])), t[0][s]); };
      store(values + kRowWidth * (first + s), mix(mix(edge(0), edge(2), t[1][s]), mix(edge(4), edge(6), t[1][s]), t[2][s]));
      points[first + s] = {x[0][s], x[1][s], x[2][s]};
    }
  }
  for (int i = 0; i < kRowWidth * kShells; i += kLanes) store(values + i, sigmoid(load(values + i)));
  values[kRowWidth * kShells - 1] = 1;  // the last shell stops every ray
}

// Colours the rays that are `wanted`. For the backward pass it lists them in `chosen`, with their count after room for
// all the rays, and keeps their `points` and `values`.
EXPORT void background_forward(const float* table, const GridLevel* grid, const Vec3* origins, const Vec3* directions,
                               const float* jitter, const uint8_t* wanted, int64_t rays, int64_t* chosen, Vec3* points, float* values, Vec3* colours) {
  int64_t count = 0;
  for (int64_t ray = 0; ray < rays; ++ray) chosen[count] = ray, count += wanted[ray] != 0;
  chosen[rays] = count;
  parallel_for(count, kRaysPerBackgroundTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t ray = chosen[i];
      float* shells = values + kRowWidth * kShells * i;
      sample_shells(table, *grid, origins[ray], directions[ray], jitter[ray], points + kShells * i, shells);
      Vec3 behind = {};
      for (int s = kShells - 1; s >= 0; --s) behind = behind + (load<Vec3>(shells + kRowWidth * s) - behind) * shells[kRowWidth * s + 3];
      colours[ray] = behind;
    }
  });
}

// Adds to d_table. `d_values` is scratch, shaped like `values`.
EXPORT void background_backward(const GridLevel* grid, int64_t rays, const int64_t* chosen, const Vec3* points,
                                const float* values, const Vec3* d_colours, float* d_values, float* d_table) {
  const int64_t count = chosen[rays];
  parallel_for(count, kRaysPerBackgroundTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Vec3 d = d_colours[chosen[i]];
      const float* shells = values + kRowWidth * kShells * i;
      float through[kShells] = {1}, behind = 0;
      for (int s = 1; s < kShells; ++s) through[s] = through[s - 1] * (1 - shells[kRowWidth * s - 1]);
      for (int s = kShells - 1; s >= 0; --s) {
        const Quad value = load<Quad>(shells + kRowWidth * s);
        const float alpha = value[3], change = dot(d, load<Vec3>(shells + kRowWidth * s)) - behind;
        store(d_values + kRowWidth * (kShells * i + s), Quad{d.x * alpha, d.y * alpha, d.z * alpha, change} * through[s] * value * (1 - value));
        behind += alpha * change;
      }
    }
  });
  const int parts = pool().threads();
  pool().run(parts, [&](int64_t part) { scatter<false>(*grid, {points, count * kShells, d_values}, int(part), parts, d_table); });
}
