// The multiresolution hash encoding: looking features up.
#pragma once
#include "matmul.h"
#include "pool.h"

struct GridLevel {
  float scale;
  uint32_t resolution, rows, first_row;
  bool hashed() const { return uint64_t(resolution) * resolution * resolution > rows; }
  uint32_t stride_y() const { return hashed() ? kPrimeY : resolution; }
  uint32_t stride_z() const { return hashed() ? kPrimeZ : resolution * resolution; }
};

// y and z are already multiplied by their strides. A dense index is below 2 * rows, so one subtraction takes its modulus.
INLINE Uints row_in_level(Uints x, Uints y, Uints z, Ints hashed, Uints rows) {
  Uints dense = x + y + z;
  return hashed ? (x ^ y ^ z) & (rows - 1) : (dense >= rows ? dense - rows : dense);
}

INLINE float to_unit_cube(float x) { return clamped(x * 0.5f + 0.5f, 0.f, 1.f); }
INLINE float unit_cube_derivative(float x) { return std::fabs(x) <= 1 ? 0.5f : 0.f; }

// Vectors run across levels: each quad holds one level's four features of a single point, so the
// result lands in the network's input order with no shuffling.
class Encoder {
 public:
  const int width;

  Encoder(const float* table, const GridLevel* levels, int count, int active)
      : width(kRowWidth * count), table_(table), active_width_(int(chunks(kRowWidth * active, kLanes)) * kLanes) {
    for (int i = 0; i < width; ++i) {
      // A level that is off reads the coarsest one, which is in cache, and is then zeroed.
      const bool on = i / kRowWidth < active;
      const GridLevel& level = levels[on ? i / kRowWidth : 0];
      on_[i] = on;
      scale_[i] = level.scale;
      hashed_[i] = -int32_t(level.hashed());
      rows_[i] = level.rows;
      first_row_[i] = level.first_row;
      stride_y_[i] = level.stride_y();
      stride_z_[i] = level.stride_z();
    }
  }

  // Encodes up to kTile points as features [kTile, width] and, on request, their Jacobian by position [count, 3, width].
  template <bool WithJacobian>
  void encode(const Vec3* points, int count, float* features, float* jacobian) const {
    alignas(64) uint32_t rows[kTile][2][kMaxEncoded];
    alignas(64) float fractions[kTile][3][kMaxEncoded];
    for (int s = 0; s < count; ++s) {
      locate(points[s], rows[s], fractions[s]);
      if (s < kPointsAhead) prefetch(rows[s]);
    }
    for (int s = 0; s < count; ++s) {
      if (s + kPointsAhead < count) prefetch(rows[s + kPointsAhead]);
      for (int i = 0; i < active_width_; i += kLanes) {
        const Floats tx = load(fractions[s][0] + i), ty = load(fractions[s][1] + i), tz = load(fractions[s][2] + i);
        Floats along_x[4], at_x[4];
#pragma GCC unroll 4
        for (int yz = 0; yz < 4; ++yz) {
          const Floats low = load_rows(table_, rows[s][0] + i + yz);
          along_x[yz] = load_rows(table_, rows[s][1] + i + yz) - low;
          at_x[yz] = low + tx * along_x[yz];
        }
        auto mix = [](Floats a, Floats b, Floats t) { return a + t * (b - a); };
        const Floats on = load(on_ + i), near = mix(at_x[0], at_x[1], ty), far = mix(at_x[2], at_x[3], ty);
        store(features + s * width + i, on * mix(near, far, tz));
        if constexpr (WithJacobian) {
          const Floats scale = on * load(scale_ + i);
          const Floats by_x = mix(mix(along_x[0], along_x[1], ty), mix(along_x[2], along_x[3], ty), tz);
          const Floats by_y = mix(at_x[1] - at_x[0], at_x[3] - at_x[2], tz);
          store(jacobian + (3 * s + 0) * width + i, by_x * scale * unit_cube_derivative(points[s].x));
          store(jacobian + (3 * s + 1) * width + i, by_y * scale * unit_cube_derivative(points[s].y));
          store(jacobian + (3 * s + 2) * width + i, (far - near) * scale * unit_cube_derivative(points[s].z));
        }
      }
      for (int i = active_width_; i < width; i += kLanes) {
        store(features + s * width + i, Floats{});
        if constexpr (WithJacobian)
          for (int axis = 0; axis < 3; ++axis) store(jacobian + (3 * s + axis) * width + i, Floats{});
      }
    }
    std::fill(features + count * width, features + kTile * width, 0.f);
  }

 private:
  static constexpr int kPointsAhead = 8, kLevelsInCache = 2;

  INLINE void prefetch(const uint32_t (*rows)[kMaxEncoded]) const {
    for (int i = kRowWidth * kLevelsInCache; i < active_width_; ++i)
      for (int x = 0; x < 2; ++x) fetch_ahead(table_ + kRowWidth * size_t(rows[x][i]));
  }

  // The four lanes of a quad find the rows of the four (y, z) corners, once for each x.
  INLINE void locate(Vec3 point, uint32_t (*rows)[kMaxEncoded], float (*fractions)[kMaxEncoded]) const {
    const float unit[3] = {to_unit_cube(point.x), to_unit_cube(point.y), to_unit_cube(point.z)};
    const Uints lane = (Uints)lane_numbers();
    for (int i = 0; i < active_width_; i += kLanes) {
      Uints cell[3];
#pragma GCC unroll 3
      for (int axis = 0; axis < 3; ++axis) {
        const Floats position = unit[axis] * load(scale_ + i) + 0.5f;
        cell[axis] = (Uints)truncated(position);
        store(fractions[axis] + i, position - to_floats((Ints)cell[axis]));
      }
      const Uints y = (cell[1] + (lane & 1)) * load<Uints>(stride_y_ + i);
      const Uints z = (cell[2] + (lane >> 1 & 1)) * load<Uints>(stride_z_ + i);
      for (uint32_t x = 0; x < 2; ++x) {
        const Uints row = row_in_level(cell[0] + x, y, z, load<Ints>(hashed_ + i), load<Uints>(rows_ + i));
        store(rows[x] + i, row + load<Uints>(first_row_ + i));
      }
    }
  }

  const float* table_;
  const int active_width_;
  alignas(64) float on_[kMaxEncoded], scale_[kMaxEncoded];
  alignas(64) int32_t hashed_[kMaxEncoded];
  alignas(64) uint32_t rows_[kMaxEncoded], first_row_[kMaxEncoded], stride_y_[kMaxEncoded], stride_z_[kMaxEncoded];
};
