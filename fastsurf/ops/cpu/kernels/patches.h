// The normalised cross-correlation (NCC) of a patch with its warps, by a plane's homography, into other photographs.
#pragma once
#include "rays.h"

constexpr int kPatchVectors = kPatchPixels / kLanes;
constexpr int64_t kPatchesPerTask = 32;
constexpr int kSourcesAtOnce = 8;

// Where a patch falls in one photograph, and the four pixels round each of its points.
struct Footprint {
  Floats x[kPatchVectors], y[kPatchVectors], scale[kPatchVectors];
  alignas(64) int32_t at[kPatchPixels];
  alignas(64) uint64_t pairs[2][kPatchPixels];  // a pixel and its right-hand neighbour, in two rows
  const int32_t *top, *bottom;
  float epipole[3];
  int64_t pair;  // its place in the results

  // False if part of it is out of the frame.
  INLINE bool locate(const int32_t* pixels, const Frame& frame) {
    Ints inside = ~Ints{};
    for (int v = 0; v < kPatchVectors; ++v) inside &= (x[v] >= 0) & (y[v] >= 0) & (x[v] < frame.width - 1.f) & (y[v] < frame.height - 1.f);
    if (bits(inside) != (1u << kLanes) - 1) return false;
    for (int v = 0; v < kPatchVectors; ++v) store(at + v * kLanes, truncated(y[v]) * int32_t(frame.width) + truncated(x[v]));
    top = pixels + frame.first_pixel, bottom = top + frame.width;
    for (int i = 0; i < kPatchPixels; ++i) fetch_ahead(top + at[i]), fetch_ahead(bottom + at[i]);
    return true;
  }

  INLINE void fetch() {
    for (int i = 0; i < kPatchPixels; ++i) pairs[0][i] = load<uint64_t>(top + at[i]), pairs[1][i] = load<uint64_t>(bottom + at[i]);
  }
};

// One patch of one photograph. Each channel's mean and linear ramp are removed, since shading matches at any depth.
struct Patch {
  Floats colour[kPatchVectors][3], by_x[kPatchVectors][3], by_y[kPatchVectors][3];
  float energy;

  template <bool WithGradients>
  INLINE void read(const Footprint& from, const float* ramps, float noise) {
    Floats totals[3] = {}, squares = {};
    for (int v = 0; v < kPatchVectors; ++v) {
      const Floats tx = from.x[v] - to_floats(truncated(from.x[v])), ty = from.y[v] - to_floats(truncated(from.y[v]));
      Ints words[4];
      for (int row = 0; row < 2; ++row) {
        const Ints first = load<Ints>(from.pairs[row] + v * kLanes), second = load<Ints>(from.pairs[row] + v * kLanes + kLanes / 2);
        words[2 * row] = every_other<0>(first, second), words[2 * row + 1] = every_other<1>(first, second);
      }
#pragma GCC unroll 3
      for (int c = 0; c < 3; ++c) {
        auto channel = [&](int corner) { return to_floats(words[corner] >> (8 * c) & 255); };
        const Floats across_top = channel(1) - channel(0), across_bottom = channel(3) - channel(2);
        const Floats top = channel(0) + tx * across_top, down = channel(2) + tx * across_bottom - top;
        totals[c] += colour[v][c] = top + ty * down;
        if constexpr (WithGradients) by_x[v][c] = across_top + ty * (across_bottom - across_top), by_y[v][c] = down;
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

// A patch on its plane, and its footprints in those of a few sources that can see it.
// A plane holds the points X with plane . (X - centre) = 1, for the centre of the patch's own camera.
struct Warps {
  Floats ray[kPatchVectors][3];
  Footprint in_reference, in_sources[kSourcesAtOnce];
  int found = 0;
  bool is_new = false;  // A plane sweep tries one patch on many planes in a row, and reads its own pixels only once.
};

struct PatchScene {
  const int32_t* pixels;
  const Frame* frames;
  const Camera* cameras;
  const int64_t* sources;
  const float* offsets;
  float least_cosine;

  // For the pairs of patch and source from `first` to `last`. It also starts to fetch their pixels.
  INLINE void warp(int64_t view, Vec3 pixel, Vec3 plane, int64_t first, int64_t last, Warps& to) const {
    to.found = 0;
    const Camera& camera = cameras[view];
    const Vec3 middle = camera.direction(pixel);
    if (!(dot(plane, middle) > 0)) return;
    const Vec3 point = camera.centre + middle * (1 / dot(plane, middle));
    Floats inverse_depth[kPatchVectors];
    for (int v = 0; v < kPatchVectors; ++v) {
      const Floats x = to.in_reference.x[v] = pixel.x + load(offsets + v * kLanes);
      const Floats y = to.in_reference.y[v] = pixel.y + load(offsets + kPatchPixels + v * kLanes);
      for (int axis = 0; axis < 3; ++axis) {
        const Vec3 row = camera.to_direction[axis];
        to.ray[v][axis] = row.x * x + row.y * y + row.z;
      }
      inverse_depth[v] = plane.x * to.ray[v][0] + plane.y * to.ray[v][1] + plane.z * to.ray[v][2];
    }
    if (to.is_new && !to.in_reference.locate(pixels, frames[view])) return;
    for (int64_t pair = first; pair < last; ++pair) {
      Footprint& at = to.in_sources[to.found];
      const Camera& source = cameras[sources[at.pair = pair]];
      const Vec3 sight = point - source.centre;
      if (!(dot(plane, sight) > least_cosine * norm(plane) * norm(sight))) continue;
      Vec3 rows[3];
      for (int i = 0; i < 3; ++i) rows[i] = load<Vec3>(source.projection[i]), at.epipole[i] = dot(rows[i], camera.centre) + source.projection[i][3];
      if (!(dot(rows[2], sight) > 0)) continue;
      for (int v = 0; v < kPatchVectors; ++v) {
        auto project = [&](int i) { return rows[i].x * to.ray[v][0] + rows[i].y * to.ray[v][1] + rows[i].z * to.ray[v][2] + at.epipole[i] * inverse_depth[v]; };
        at.scale[v] = 1 / project(2);
        at.x[v] = project(0) * at.scale[v];
        at.y[v] = project(1) * at.scale[v];
      }
      to.found += at.locate(pixels, frames[sources[pair]]);
    }
  }
};

// Writes the NCC of `own` with each source, and its gradient by the plane unless that is null.
INLINE void correlate(Warps& warps, Patch& own, const float* ramps, float noise, float* ncc, Vec3* by_plane) {
  if (warps.is_new) warps.in_reference.fetch();
  for (int i = 0; i < warps.found; ++i) warps.in_sources[i].fetch();
  if (warps.is_new) own.read<false>(warps.in_reference, ramps, noise);
  for (int i = 0; i < warps.found; ++i) {
    const Footprint& at = warps.in_sources[i];
    Patch other;
    by_plane ? other.read<true>(at, ramps, noise) : other.read<false>(at, ramps, noise);
    Floats products = {}, by[3] = {};
    for (int v = 0; v < kPatchVectors; ++v)
      for (int c = 0; c < 3; ++c) products += own.colour[v][c] * other.colour[v][c];
    const float shared = sum(products), normaliser = 1 / std::sqrt(own.energy * other.energy), gain = shared / other.energy;
    ncc[at.pair] = shared * normaliser;
    if (!by_plane) continue;
    for (int v = 0; v < kPatchVectors; ++v) {
      Floats by_x = {}, by_y = {};
      for (int c = 0; c < 3; ++c) {
        const Floats residual = own.colour[v][c] - gain * other.colour[v][c];
        by_x += residual * other.by_x[v][c];
        by_y += residual * other.by_y[v][c];
      }
      const Floats by_inverse_depth = (by_x * (at.epipole[0] - at.x[v] * at.epipole[2]) + by_y * (at.epipole[1] - at.y[v] * at.epipole[2])) * at.scale[v];
      for (int axis = 0; axis < 3; ++axis) by[axis] += by_inverse_depth * warps.ray[v][axis];
    }
    by_plane[at.pair] = Vec3{sum(by[0]), sum(by[1]), sum(by[2])} * normaliser;
  }
}

// Writes the NCC with each source, 0 where it cannot see the patch, and its gradient by the plane unless that is null.
EXPORT void patches(const int32_t* pixels, const Frame* frames, const Camera* cameras, const int64_t* views,
                    const float* centres, const Vec3* planes, const int64_t* sources, int64_t count, int64_t sources_each,
                    const float* offsets, float noise, float least_cosine, float* ncc, Vec3* by_plane) {
  float ramps[2 * kPatchPixels];
  for (int first : {0, kPatchPixels}) {
    float squares = 0;
    for (int i = first; i < first + kPatchPixels; ++i) squares += offsets[i] * offsets[i];
    for (int i = first; i < first + kPatchPixels; ++i) ramps[i] = offsets[i] / std::sqrt(squares);
  }
  const PatchScene scene{pixels, frames, cameras, sources, offsets, least_cosine};
  parallel_for(count, kPatchesPerTask, [&](int64_t begin, int64_t end) {
    std::fill(ncc + begin * sources_each, ncc + end * sources_each, 0.f);
    if (by_plane) std::fill(by_plane + begin * sources_each, by_plane + end * sources_each, Vec3{});
    // The pixels of the next warps arrive while those before them are correlated.
    Warps both[2], *next = both, *waiting = both + 1;
    Patch own;
    int64_t read = -1;  // the patch that `own` holds once the waiting warps are done
    for (int64_t p = begin; p < end; ++p)
      for (int64_t first = p * sources_each, last = first + sources_each; first < last; first += kSourcesAtOnce) {
        const Vec3 pixel = {centres[2 * p], centres[2 * p + 1], 1};
        next->is_new = read < 0 || views[read] != views[p] || centres[2 * read] != pixel.x || centres[2 * read + 1] != pixel.y;
        scene.warp(views[p], pixel, planes[p], first, std::min(first + kSourcesAtOnce, last), *next);
        if (!next->found) continue;
        if (waiting->found) correlate(*waiting, own, ramps, noise, ncc, by_plane);
        std::swap(next, waiting);
        read = p;
      }
    if (waiting->found) correlate(*waiting, own, ramps, noise, ncc, by_plane);
  });
}
