// The backward pass of the geometry field. Every point has gradients by its level and its spatial gradient, which take one
// matrix product. Those by its features take five, but few points have any.
#pragma once
#include "field.h"
#include "scatter.h"

// Where each sum over the points is: first the weights' gradients in the weights' own order, and then
//   gated [kHidden, width] = sum of gate x (d_level encoded + jacobian . d_gradient), and gated_bias = sum of gate d_level.
struct FieldSums {
  int bias, to_level, to_features, gated, gated_bias, end;
  explicit FieldSums(int width)
      : bias(kHidden * width), to_level(bias + kHidden), to_features(to_level + kHidden), gated(to_features + kFeatures * kHidden),
        gated_bias(gated + kHidden * width), end(gated_bias + kHidden) {}
};

// With its gates fixed the network is linear: level = sum_h gate_h to_level_h (hidden_h . encoded + bias_h), and the
// spatial gradient is the same with the Jacobian for the encoding. So the gated sums give the gradients of all three.
INLINE void sum_gated(const FieldTape& tape, int width, int64_t first, int size, const float* d_levels, const Vec3* d_gradients, float* sums) {
  const FieldSums at(width);
  alignas(64) float gates[kTile * kHidden], inputs[kTile * kMaxEncoded];
  for (int n = 0; n < kHidden; n += kLanes) {
    const Uints words = load<Uints>(tape.gates + first / kTile * kHidden + n);
    Floats total = load(sums + at.gated_bias + n);
    for (int s = 0; s < size; ++s) {
      const Floats gate = keep((words & (1u << s)) != 0, splat(1));
      store(gates + s * kHidden + n, gate);
      total += gate * d_levels[first + s];
    }
    store(sums + at.gated_bias + n, total);
  }
  for (int s = 0; s < size; ++s) {
    const Vec3 d = d_gradients[first + s];
    for (int i = 0; i < width; i += kLanes) {
      const float *encoded = tape.encoded + (first + s) * width + i, *by_x = tape.jacobian + 3 * (first + s) * width + i;
      fetch_ahead(encoded + kTile * width);
      for (int axis = 0; axis < 3; ++axis) fetch_ahead(by_x + (3 * kTile + axis) * width);
      store(inputs + s * width + i, d_levels[first + s] * load(encoded) + d.x * load(by_x) + d.y * load(by_x + width) + d.z * load(by_x + 2 * width));
    }
  }
  multiply(transposed(gates, kHidden), inputs, kHidden, size, width, added_to(sums + at.gated, width));
}

// Takes the features' gradients of up to kTile chosen points to the weights' sums and to `d_encoded`.
inline void backward_from_features(const Field& field, const FieldTape& tape, int levels, const int64_t* chosen, int size,
                                   const float* d_features, float* d_encoded, float* sums) {
  const int width = field.width, height = (size + 7) / 8 * 8;
  const FieldSums at(width);
  alignas(64) float encoded[kTile * kMaxEncoded], d_outputs[kTile * kFeatures], activations[kTile * kHidden], d_hidden[kTile * kHidden];
  gather_rows(tape.encoded, chosen, size, width, encoded);
  gather_rows(d_features, chosen, size, kFeatures, d_outputs);
  field.activate(encoded, size, activations);
  multiply(transposed(d_outputs, kFeatures), activations, kFeatures, size, kHidden, added_to(sums + at.to_features, kHidden));
  multiply(by_rows(d_outputs, kFeatures), field.to_features, height, kFeatures, kHidden, gated_into(d_hidden, activations, kHidden));
  for (int s = 0; s < size; ++s)
    for (int n = 0; n < kHidden; n += kLanes) store(sums + at.bias + n, load(sums + at.bias + n) + load(d_hidden + s * kHidden + n));
  multiply(transposed(d_hidden, kHidden), encoded, kHidden, size, width, added_to(sums, width));
  multiply(by_rows(d_hidden, kHidden), field.hidden, height, kHidden, width, into(encoded, width));
  for (int level = 0; level < levels; ++level)
    for (int s = 0; s < size; ++s) store(tape.of_level(d_encoded, level, chosen[s]), load<Quad>(encoded + s * width + kRowWidth * level));
}

// Writes d_weights and adds to d_table. `d_features` may be null. `d_encoded` is scratch, with a float for each encoded feature.
EXPORT void field_backward(const FieldArguments* arguments, const Vec3* points, int64_t count, float* storage,
                           const float* d_levels, const Vec3* d_gradients, const float* d_features, float* d_encoded,
                           float* d_weights, float* d_table) {
  constexpr int64_t kPoints = 2 * kSamplesPerTask;
  const Field field(*arguments);
  const int width = field.width, active = arguments->active_levels;
  const FieldTape tape(storage, count, width);
  const FieldSums at(width);
  std::vector<uint32_t> has_d_encoded(chunks(count, kTile));
  const auto total = parallel_sum(count, kPoints, at.end, [&](int64_t begin, int64_t end, float* sums) {
    for (int64_t first = begin; first < end; first += kTile)
      sum_gated(tape, width, first, int(std::min<int64_t>(kTile, end - first)), d_levels, d_gradients, sums);
    int64_t chosen[kPoints];
    const int found = d_features ? nonzero_rows<kFeatures>(d_features, begin, end, chosen) : 0;
    for (int i = 0; i < found; ++i) has_d_encoded[chosen[i] / kTile] |= 1u << chosen[i] % kTile;
    for (int i = 0; i < found; i += kTile)
      backward_from_features(field, tape, active, chosen + i, std::min(kTile, found - i), d_features, d_encoded, sums);
  });
  std::copy_n(total.data(), at.gated, d_weights);
  for (int h = 0; h < kHidden; ++h) {
    float d_to_level = field.bias[h] * total[at.gated_bias + h];
    for (int i = h * width; i < (h + 1) * width; ++i) {
      d_weights[i] += field.to_level[h] * total[at.gated + i];
      d_to_level += field.hidden[i] * total[at.gated + i];
    }
    d_weights[at.bias + h] += field.to_level[h] * total[at.gated_bias + h];
    d_weights[at.to_level + h] = d_to_level;
  }

  const int parts = int(chunks(pool().threads(), active));
  pool().run(active * parts, [&](int64_t task) {
    const int level = active - 1 - int(task / parts);  // fine levels miss the cache most, so they start first
    const LevelGradients from{points, count, tape.of_level(d_encoded, level, 0), has_d_encoded.data(),
                              tape.of_level(tape.level_by_encoded, level, 0), d_levels, d_gradients};
    scatter<true>(arguments->levels[level], from, int(task % parts), parts, d_table);
  });
}
