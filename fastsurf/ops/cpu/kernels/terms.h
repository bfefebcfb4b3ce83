// Small functions of one vector each, which PyTorch would spread over dozens of calls. Each writes its value and
// its derivative, so none needs a backward kernel.
#pragma once
#include "pool.h"

constexpr int64_t kTermsPerTask = 1024;

INLINE Vec3 unit(Vec3 vector, float length) { return vector * (length > 0 ? 1 / length : 0); }

EXPORT void steepness(const Vec3* gradients, const Vec3* directions, int64_t rays, int64_t samples, float* lengths,
                      Vec3* slopes, float* climbs) {
  parallel_for(rays, kTermsPerTask / 4, [&](int64_t begin, int64_t end) {
    for (int64_t ray = begin; ray < end; ++ray)
      for (int64_t i = ray * samples; i < (ray + 1) * samples; ++i) {
        slopes[i] = unit(gradients[i], lengths[i] = norm(gradients[i]));
        climbs[i] = dot(gradients[i], directions[ray]);
      }
  });
}

// `gradients` and `slopes` are [2, count].
EXPORT void bend(const Vec3* gradients, int64_t count, float* distances, Vec3* slopes) {
  parallel_for(count, kTermsPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const float lengths[] = {norm(gradients[i]), norm(gradients[count + i])};
      const Vec3 normals[] = {unit(gradients[i], lengths[0]), unit(gradients[count + i], lengths[1])};
      const Vec3 apart = unit(normals[0] - normals[1], distances[i] = norm(normals[0] - normals[1]));
      for (int side = 0; side < 2; ++side)
        slopes[side * count + i] = unit(apart - normals[side] * dot(apart, normals[side]), lengths[side]) * (side ? -1 : 1);
    }
  });
}

EXPORT void colour_errors(const float* predicted, const float* photographed, int64_t count, float bound_above,
                          float outlier, float* errors, float* slopes) {
  parallel_for(count, kTermsPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t ray = begin; ray < end; ++ray) {
      float total = 0;
      int64_t least = 3 * ray;  // the channel in which the photograph is brighter by least
      for (int64_t i = 3 * ray; i < 3 * ray + 3; ++i) {
        const float difference = (predicted[i] - photographed[i]) * (photographed[i] < bound_above || predicted[i] < photographed[i]);
        total += std::fabs(difference);
        slopes[i] = (difference > 0) - (difference < 0);
        if (photographed[i] - predicted[i] < photographed[least] - predicted[least]) least = i;
      }
      errors[ray] = total;
      if (!(outlier > 0)) continue;
      const float white = 3 * std::max(photographed[least] - predicted[least], 0.f);
      errors[ray] = 2 * (total - white + outlier * std::log1p(white / outlier));
      slopes[least] += 3 * white / (outlier + white);
      for (int64_t i = 3 * ray; i < 3 * ray + 3; ++i) slopes[i] *= 2;
    }
  });
}

// `shares` ascend, as `cumulative` does, so each task searches once and then walks.
EXPORT void search(const double* cumulative, int64_t size, const double* shares, int64_t count, int64_t* found) {
  parallel_for(count, kTermsPerTask / 2, [&](int64_t begin, int64_t end) {
    int64_t at = std::upper_bound(cumulative, cumulative + size, shares[begin]) - cumulative;
    for (int64_t i = begin; i < end; found[i++] = at)
      for (int64_t stride : {256, 16, 1})
        while (at + stride <= size && cumulative[at + stride - 1] <= shares[i]) at += stride;
  });
}
