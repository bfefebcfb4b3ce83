// Adding the gradients of encoded features to the table.
#pragma once
#include "encoding.h"

constexpr uint32_t kRowsInCache = 1 << 15;
static_assert(kTile <= 32, "A word holds a bit for each point of a tile.");

// What one level's rows receive from each point. The last four are for the geometry field alone.
struct LevelGradients {
  const Vec3* points;
  int64_t count;
  const float* d_encoded;         // [count, kRowWidth]
  const uint32_t* has_d_encoded;  // [tiles], a bit for each point at which that is to be read
  const float* level_by_encoded;  // [count, kRowWidth], through which the gradients by the level
  const float* d_levels;          // [count]
  const Vec3* d_gradients;        // [count] and by its spatial gradient reach the table
};

// The corners of the cells that a tile of points lie in.
struct Corners {
  alignas(64) uint32_t rows[8][kTile], owned[kTile];  // `owned` has a bit for each corner that is this task's
  alignas(64) float weights[8][kTile], through_level[8][kTile];

  INLINE void add(float* table, int s, const float (*factors)[kTile], Quad gradient) const {
    auto to = [&](int corner) {
      float* row = table + kRowWidth * size_t(rows[corner][s]);
      store(row, load<Quad>(row) + factors[corner][s] * gradient);
    };
    if (owned[s] == 255) {
#pragma GCC unroll 8
      for (int corner = 0; corner < 8; ++corner) to(corner);
    } else {
      for (uint32_t left = owned[s]; left; left &= left - 1) to(__builtin_ctz(left));
    }
  }
};

// Finds the corners of the points from `first` on. Rows count from `begin`, and those from `size` on are not owned.
template <bool OfField>
INLINE void find_corners(const GridLevel& level, const LevelGradients& from, int64_t first, uint32_t begin, uint32_t size, Corners& to) {
  const int count = int(std::min<int64_t>(kTile, from.count - first));
  const Ints hashed = Ints{} - int32_t(level.hashed());
  alignas(64) float position[3][kTile] = {}, d_gradient[3][kTile] = {}, d_level[kTile] = {};
  for (int s = 0; s < count; ++s)
    for (int axis = 0; axis < 3; ++axis) {
      position[axis][s] = (&from.points[first].x)[3 * s + axis];
      if constexpr (OfField) d_gradient[axis][s] = (&from.d_gradients[first].x)[3 * s + axis];
    }
  if constexpr (OfField) std::copy_n(from.d_levels + first, count, d_level);
  for (int s = 0; s < kTile; s += kLanes) {
    Uints cell[3], owned = {};
    Floats t[3], p[3];
    for (int axis = 0; axis < 3; ++axis) {
      const Floats x = load(position[axis] + s), scaled = clamped(x * 0.5f + 0.5f, 0.f, 1.f) * level.scale + 0.5f;
      cell[axis] = (Uints)truncated(scaled);
      t[axis] = scaled - to_floats((Ints)cell[axis]);
      p[axis] = keep(x * x <= 1, load(d_gradient[axis] + s) * (0.5f * level.scale));
    }
#pragma GCC unroll 8
    for (uint32_t corner = 0; corner < 8; ++corner) {
      const uint32_t x = corner & 1, y = corner >> 1 & 1, z = corner >> 2;
      const Floats wx = x ? t[0] : 1 - t[0], wy = y ? t[1] : 1 - t[1], wz = z ? t[2] : 1 - t[2];
      const Uints row = row_in_level(cell[0] + x, (cell[1] + y) * level.stride_y(), (cell[2] + z) * level.stride_z(), hashed,
                                     Uints{} + level.rows) - begin;
      owned |= (Uints)(row < size) & (1u << corner);
      store(to.rows[corner] + s, row & (Uints)(row < size));
      store(to.weights[corner] + s, wx * (wy * wz));
      if constexpr (OfField) {
        const Floats along_x = wx * load(d_level + s) + (x ? p[0] : -p[0]);
        store(to.through_level[corner] + s, along_x * (wy * wz) + wx * ((y ? p[1] : -p[1]) * wz + wy * (z ? p[2] : -p[2])));
      }
    }
    store(to.owned + s, owned);
  }
}

// Adds to the rows in part `part` of `parts` of one level. Each task owns its rows and visits the points
// in order, so there are no races, no copies of the table and one possible result.
template <bool OfField>
void scatter(const GridLevel& level, const LevelGradients& from, int part, int parts, float* d_table) {
  const uint32_t begin = uint64_t(level.rows) * part / parts, size = uint64_t(level.rows) * (part + 1) / parts - begin;
  float* const out = d_table + kRowWidth * size_t(level.first_row + begin);
  const bool in_cache = size <= kRowsInCache;
  Corners tiles[2];
  if (from.count) find_corners<OfField>(level, from, 0, begin, size, tiles[0]);
  for (int64_t first = 0, tile = 0; first < from.count; first += kTile, ++tile) {
    const Corners& corners = tiles[tile & 1];
    Corners& next = tiles[~tile & 1];
    const bool is_last = first + kTile >= from.count;
    if (!is_last) find_corners<OfField>(level, from, first + kTile, begin, size, next);
    const int count = is_last ? int(from.count - first) : kTile;
    for (int s = 0; s < count; ++s) {
      // The next tile's rows arrive while this one is added.
      if (!in_cache && !is_last)
        for (int corner = 0; corner < 8; ++corner) fetch_ahead(out + kRowWidth * size_t(next.rows[corner][s]));
      if constexpr (OfField) corners.add(out, s, corners.through_level, load<Quad>(from.level_by_encoded + kRowWidth * (first + s)));
      else corners.add(out, s, corners.weights, load<Quad>(from.d_encoded + kRowWidth * (first + s)));
    }
    if constexpr (OfField)
      for (uint32_t left = from.has_d_encoded[tile]; left; left &= left - 1) {
        const int s = __builtin_ctz(left);
        corners.add(out, s, corners.weights, load<Quad>(from.d_encoded + kRowWidth * (first + s)));
      }
  }
}
