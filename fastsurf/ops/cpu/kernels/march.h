// Marching: the first surface on each ray, and samples over the stretches where the level is in a band.
#pragma once
#include "field.h"

constexpr int kRaysPerMarchTask = 64, kSecantSteps = 2;

struct Occupancy {
  const int32_t* words;  // one byte a cell, [x, y, z], read four at a time
  int32_t resolution;

  uint32_t test(Vec3 origin, Vec3 direction, Floats t) const {
    const float half = 0.5f * resolution;
    auto cell = [&](float o, float d) { return truncated(clamped((o + t * d + 1) * half, 0.f, resolution - 1.f)); };
    const Ints at = (cell(origin.x, direction.x) * resolution + cell(origin.y, direction.y)) * resolution + cell(origin.z, direction.z);
    return bits((gather(words, at >> 2) >> ((at & 3) * 8) & 255) != 0);
  }
};

struct Stretch {
  int ray;
  float start, length;
};

struct Bracket {
  float t_out, level_out, t_in, level_in;
  float root() const { return t_out + (t_in - t_out) * level_out / (level_out - level_in); }
};

struct Walker {
  Vec3 origin, direction;
  float start;               // distance of step 0
  int steps, scanned = 0;    // steps in all, and tested against the grid
  uint32_t pending = 0;      // occupied steps among the last kLanes scanned
  int last = -2;             // the latest step evaluated
  float last_level = 0, in_band = 0;
  bool hit = false;
  Bracket crossing, bracket;  // the step with the first zero, and what the secant steps leave of it
  int crossing_stretch = 0;

  // The next step that lies in an occupied cell, or -1.
  int advance(const Occupancy& grid, float step) {
    for (; !pending; scanned += kLanes) {
      if (scanned >= steps) return -1;
      const Ints numbers = lane_numbers() + scanned;
      pending = grid.test(origin, direction, start + to_floats(numbers) * step) & bits(numbers < steps);
    }
    const int lane = __builtin_ctz(pending);
    pending &= pending - 1;
    return scanned - kLanes + lane;
  }
};

EXPORT void march(const FieldArguments* arguments, const int32_t* occupied, int64_t resolution, const Vec3* origins,
                  const Vec3* directions, const float* near, const float* far, const float* jitter, int64_t rays,
                  float step, float inner, float outer, int64_t samples, float* t, float* depth, bool* hit) {
  const Field field(*arguments);
  const Occupancy grid{occupied, int32_t(resolution)};
  parallel_for(rays, kRaysPerMarchTask, [&](int64_t begin, int64_t end) {
    const int count = int(end - begin);
    Walker walkers[kRaysPerMarchTask];
    int live[kRaysPerMarchTask], numbers[kRaysPerMarchTask], alive = count;
    Vec3 points[kRaysPerMarchTask];
    float levels[kRaysPerMarchTask];
    static thread_local std::vector<Stretch> stretches;
    stretches.clear();
    for (int r = 0; r < count; ++r) {
      Walker& w = walkers[live[r] = r];
      w.origin = origins[begin + r];
      w.direction = directions[begin + r];
      w.start = near[begin + r] + jitter[begin + r] * step;
      w.steps = int(std::ceil(clamped(far[begin + r] - w.start, 0.f, 2.f) / step));
    }

    // Rays advance in rounds, one step each, so that the network sees full tiles.
    while (alive) {
      int asked = 0;
      for (int i = 0; i < alive; ++i) {
        Walker& w = walkers[live[i]];
        if ((numbers[asked] = w.advance(grid, step)) < 0) continue;
        points[asked] = w.origin + w.direction * (w.start + numbers[asked] * step);
        live[asked++] = live[i];
      }
      field.levels(points, asked, levels);
      alive = 0;
      for (int i = 0; i < asked; ++i) {
        Walker& w = walkers[live[i]];
        const float before = numbers[i] == w.last + 1 ? w.last_level : outer, now = levels[i], at = w.start + numbers[i] * step;
        if (now < 0 || std::min(before, now) < outer) {
          const float change = now == before ? 1e-12f : now - before;
          const float a = clamped((outer - before) / change, 0.f, 1.f), b = clamped((inner - before) / change, 0.f, 1.f);
          stretches.push_back({live[i], at - step + std::min(a, b) * step, std::fabs(a - b) * step});
        }
        if (now < 0 && !w.hit) {
          w.hit = true;
          w.bracket = w.crossing = {at - step, before, at, now};
          w.crossing_stretch = int(stretches.size()) - 1;
        }
        w.last = numbers[i];
        w.last_level = now;
        if (now >= inner) live[alive++] = live[i];
      }
    }

    for (int r = 0; r < count; ++r)
      if (walkers[r].hit) live[alive++] = r;
    for (int round = 0; round < kSecantSteps; ++round) {
      for (int i = 0; i < alive; ++i) points[i] = walkers[live[i]].origin + walkers[live[i]].direction * walkers[live[i]].bracket.root();
      field.levels(points, alive, levels);
      for (int i = 0; i < alive; ++i) {
        Bracket& b = walkers[live[i]].bracket;
        const float root = b.root();
        if (levels[i] < 0) b.t_in = root, b.level_in = levels[i];
        else b.t_out = root, b.level_out = levels[i];
      }
    }
    // A band may be much thinner than a step, so there the level is taken as linear to and from the root.
    for (int i = 0; i < alive; ++i) {
      const Walker& w = walkers[live[i]];
      const float root = w.bracket.root();
      const float ahead = (root - w.crossing.t_out) * clamped(outer / w.crossing.level_out, 0.f, 1.f);
      const float behind = (w.crossing.t_in - root) * clamped(inner / w.crossing.level_in, 0.f, 1.f);
      stretches[w.crossing_stretch] = {live[i], root - ahead, ahead + behind};
    }
    for (const Stretch& stretch : stretches) walkers[stretch.ray].in_band += stretch.length;

    int64_t placed[kRaysPerMarchTask] = {};
    float passed[kRaysPerMarchTask] = {};
    for (int r = 0; r < count; ++r) {
      const int64_t ray = begin + r;
      hit[ray] = walkers[r].hit;
      depth[ray] = walkers[r].hit ? walkers[r].bracket.root() : far[ray];
      if (!(walkers[r].in_band > 0)) stretches.push_back({r, near[ray], walkers[r].in_band = far[ray] - near[ray]});
    }
    for (const Stretch& stretch : stretches) {
      const int r = stretch.ray;
      const float total = walkers[r].in_band, until = passed[r] + stretch.length;
      for (; placed[r] < samples; ++placed[r]) {
        const float along = std::min((placed[r] + jitter[begin + r]) / samples * total, total);
        if (along > until) break;
        t[(begin + r) * samples + placed[r]] = stretch.start + along - passed[r];
      }
      passed[r] = until;
    }
  });
}
