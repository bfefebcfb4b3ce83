// Correlation of a patch of one photograph with its image, through a plane, in other photographs.
#pragma once
#include "rays.h"

constexpr int kPatchPixels = 32, kPatchVectors = kPatchPixels / kLanes;
constexpr int64_t kPatchesPerTask = 32;

// One patch of one photograph, less each channel's mean and ramp: those are shading, which matches at any depth.
struct Patch {
  Floats colour[kPatchVectors][3], by_x[kPatchVectors][3], by_y[kPatchVectors][3];
  float energy;

  template <bool WithSlopes>
  INLINE void read(const int32_t* pixels, const Frame& frame, const Floats* x, const Floats* y, const float* ramps, float noise) {
    const int32_t* image = pixels + frame.first_pixel;
    const int32_t width = int32_t(frame.width);
    Floats totals[3] = {}, squares = {};
    for (int v = 0; v < kPatchVectors; ++v) {
      const Ints column = truncated(x[v]), row = truncated(y[v]), at = row * width + column;
      const Floats tx = x[v] - to_floats(column), ty = y[v] - to_floats(row);
      const Ints words[4] = {gather(image, at), gather(image + 1, at), gather(image + width, at), gather(image + width + 1, at)};
#pragma GCC unroll 3
      for (int c = 0; c < 3; ++c) {
        auto channel = [&](int corner) { return to_floats(words[corner] >> (8 * c) & 255); };
        const Floats across_top = channel(1) - channel(0), across_bottom = channel(3) - channel(2);
        const Floats top = channel(0) + tx * across_top, down = channel(2) + tx * across_bottom - top;
        totals[c] += colour[v][c] = top + ty * down;
        if constexpr (WithSlopes) by_x[v][c] = across_top + ty * (across_bottom - across_top), by_y[v][c] = down;
      }
    }
    for (int c = 0; c < 3; ++c) {
      const float mean = sum(totals[c]) / kPatchPixels;
      const float *across = ramps, *down = ramps + kPatchPixels;
      Floats along_x = {}, along_y = {};
      for (int v = 0; v < kPatchVectors; ++v) along_x += colour[v][c] * load(across + v * kLanes), along_y += colour[v][c] * load(down + v * kLanes);
      const float slope_x = sum(along_x), slope_y = sum(along_y);
      for (int v = 0; v < kPatchVectors; ++v) {
        colour[v][c] -= mean + slope_x * load(across + v * kLanes) + slope_y * load(down + v * kLanes);
        squares += colour[v][c] * colour[v][c];
      }
    }
    energy = sum(squares) + 3 * kPatchPixels * noise * noise;
  }
};

INLINE bool framed(const Frame& frame, const Floats* x, const Floats* y) {
  Ints inside = ~Ints{};
  for (int v = 0; v < kPatchVectors; ++v) inside &= (x[v] >= 0) & (y[v] >= 0) & (x[v] < frame.width - 1.f) & (y[v] < frame.height - 1.f);
  return bits(inside) == (1u << kLanes) - 1;
}

// A plane holds the points X with plane . (X - centre) = 1, for the centre of the patch's own camera.
// Writes the correlation with each source, 0 where it cannot see the patch, and its gradient by the plane.
EXPORT void patches(const int32_t* pixels, const Frame* frames, const Camera* cameras, const int64_t* views,
                    const float* centres, const Vec3* planes, const int64_t* sources, int64_t count, int64_t sources_each,
                    const float* offsets, float noise, float least_cosine, float* correlation, Vec3* by_plane) {
  float ramps[2 * kPatchPixels];
  for (int first : {0, kPatchPixels}) {
    float squares = 0;
    for (int i = first; i < first + kPatchPixels; ++i) squares += offsets[i] * offsets[i];
    for (int i = first; i < first + kPatchPixels; ++i) ramps[i] = offsets[i] / std::sqrt(squares);
  }
  parallel_for(count, kPatchesPerTask, [&](int64_t begin, int64_t end) {
    std::fill(correlation + begin * sources_each, correlation + end * sources_each, 0.f);
    std::fill(by_plane + begin * sources_each, by_plane + end * sources_each, Vec3{});
    for (int64_t p = begin; p < end; ++p) {
      const Camera& camera = cameras[views[p]];
      const Vec3 plane = planes[p], pixel = {centres[2 * p], centres[2 * p + 1], 1};
      const Vec3 middle = camera.direction(pixel);
      if (!(dot(plane, middle) > 0)) continue;
      const Vec3 point = camera.centre + middle * (1 / dot(plane, middle));
      Floats x[kPatchVectors], y[kPatchVectors], ray[kPatchVectors][3], inverse_depth[kPatchVectors];
      for (int v = 0; v < kPatchVectors; ++v) {
        x[v] = pixel.x + load(offsets + v * kLanes);
        y[v] = pixel.y + load(offsets + kPatchPixels + v * kLanes);
        for (int axis = 0; axis < 3; ++axis) {
          const Vec3 row = camera.to_direction[axis];
          ray[v][axis] = row.x * x[v] + row.y * y[v] + row.z;
        }
        inverse_depth[v] = plane.x * ray[v][0] + plane.y * ray[v][1] + plane.z * ray[v][2];
      }
      if (!framed(frames[views[p]], x, y)) continue;
      Patch own, other;
      own.read<false>(pixels, frames[views[p]], x, y, ramps, noise);

      for (int64_t pair = p * sources_each; pair < (p + 1) * sources_each; ++pair) {
        const Camera& source = cameras[sources[pair]];
        const Vec3 sight = point - source.centre;
        if (!(dot(plane, sight) > least_cosine * norm(plane) * norm(sight))) continue;
        Vec3 rows[3];
        float epipole[3];
        for (int i = 0; i < 3; ++i) rows[i] = load<Vec3>(source.projection[i]), epipole[i] = dot(rows[i], camera.centre) + source.projection[i][3];
        if (!(dot(rows[2], sight) > 0)) continue;
        Floats scale[kPatchVectors];
        for (int v = 0; v < kPatchVectors; ++v) {
          auto project = [&](int i) { return rows[i].x * ray[v][0] + rows[i].y * ray[v][1] + rows[i].z * ray[v][2] + epipole[i] * inverse_depth[v]; };
          scale[v] = 1 / project(2);
          x[v] = project(0) * scale[v];
          y[v] = project(1) * scale[v];
        }
        if (!framed(frames[sources[pair]], x, y)) continue;
        other.read<true>(pixels, frames[sources[pair]], x, y, ramps, noise);

        Floats products = {}, by[3] = {};
        for (int v = 0; v < kPatchVectors; ++v)
          for (int c = 0; c < 3; ++c) products += own.colour[v][c] * other.colour[v][c];
        const float shared = sum(products), normaliser = 1 / std::sqrt(own.energy * other.energy), gain = shared / other.energy;
        for (int v = 0; v < kPatchVectors; ++v) {
          Floats by_x = {}, by_y = {};
          for (int c = 0; c < 3; ++c) {
            const Floats residual = own.colour[v][c] - gain * other.colour[v][c];
            by_x += residual * other.by_x[v][c];
            by_y += residual * other.by_y[v][c];
          }
          const Floats by_inverse_depth = (by_x * (epipole[0] - x[v] * epipole[2]) + by_y * (epipole[1] - y[v] * epipole[2])) * scale[v];
          for (int axis = 0; axis < 3; ++axis) by[axis] += by_inverse_depth * ray[v][axis];
        }
        correlation[pair] = shared * normaliser;
        by_plane[pair] = Vec3{sum(by[0]), sum(by[1]), sum(by[2])} * normaliser;
      }
    }
  });
}
