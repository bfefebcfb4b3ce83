// Runs a recorded list of PyTorch's elementwise operations and reductions. Each task takes a few rows, which are mostly
// rays, through a whole group of them. ops/cpu/arithmetic.py writes the list, and names the operations in this order.
#pragma once
#include <cfloat>

#include "pool.h"

enum Operation : int64_t {
  kCopy, kAdd, kMultiply, kDivide, kAddProduct, kAddQuotient, kLerp, kWhere, kClamp, kLess, kLessOrEqual, kEqual, kUnequal,
  kNanToNumber, kAbsolute, kSign, kRoot, kSigmoid, kSigmoidBackward, kThresholdBackward, kFloor, kFraction, kExp, kLog, kLog1p, kGather, kIndexAdd,
  kSum, kDot, kLargest, kSmallest, kNorm1, kNorm2,  // over the last axis
};
enum Kind : int64_t { kAbsent, kConstant, kFloat, kBool, kLong };

struct Operand {
  Kind kind;
  union {
    char* address;
    double constant;
  };
  int64_t strides[3];
};

struct Instruction {
  Operation operation;
  int64_t starts_group;  // whether it must wait until all rows of the instructions before it are done
  int64_t shape[3];      // of the inputs
  double factor;
  Operand output, inputs[3];
};

constexpr int64_t kRowsPerArithmeticTask = 128;

// Some rows of an operand, and the same values as packed floats.
struct Rows {
  const Operand& of;
  int64_t first, count, middle, last;

  int64_t size() const { return count * middle * last; }
  bool is_packed() const {
    return of.kind == kFloat && size() % kLanes == 0 && (count == 1 || of.strides[0] == middle * last) &&
           (middle == 1 || of.strides[1] == last) && (last == 1 || of.strides[2] == 1);
  }
  float* in_place() const { return (float*)of.address + first * of.strides[0]; }

  template <class Value, class Visit>
  INLINE void each(float* packed, Visit visit) const {
    const int64_t stride = of.strides[0], width = middle * last;
    for (int64_t j = 0; j < middle; ++j)
      for (int64_t k = 0; k < last; ++k) {
        Value* column = (Value*)of.address + first * stride + j * of.strides[1] + k * of.strides[2];
        for (int64_t i = 0; i < count; ++i) visit(column[i * stride], packed[i * width + j * last + k]);
      }
  }

  const float* read(float* scratch) const {
    auto take = [](auto value, float& packed) { packed = float(value); };
    const bool is_one_value = of.kind == kFloat && !(of.strides[0] | of.strides[1] | of.strides[2]);
    if (is_packed()) return in_place();
    if (of.kind == kConstant || is_one_value) std::fill_n(scratch, size(), is_one_value ? *in_place() : float(of.constant));
    else if (of.kind == kFloat) each<float>(scratch, take);
    else if (of.kind == kBool) each<uint8_t>(scratch, take);
    else if (of.kind == kLong) each<int64_t>(scratch, take);
    return scratch;
  }

  void write(float* packed) const {
    if (of.kind == kFloat) each<float>(packed, [](float& value, float from) { value = from; });
    else if (of.kind == kBool) each<uint8_t>(packed, [](uint8_t& value, float from) { value = from != 0; });
    else each<int64_t>(packed, [](int64_t& value, float from) { value = int64_t(clamped(from, -9e18f, 9e18f)); });
  }
};

// As in PyTorch, NaN wins every comparison of size.
template <class V>
INLINE V larger(V a, V b) { return ((a > b) | (a != a)) ? a : b; }
template <class V>
INLINE V smaller(V a, V b) { return ((a < b) | (a != a)) ? a : b; }

// `size` is rounded up to whole vectors.
inline void elementwise(Operation operation, float k, const float* const* in, int64_t size, float* out) {
  using V = Floats;
  auto all = [&](auto formula) {
    for (int64_t i = 0; i < size; i += kLanes) store(out + i, V(formula(load(in[0] + i), load(in[1] + i), load(in[2] + i))));
  };
  auto by_lane = [&](auto function) {
    for (int64_t i = 0; i < size; ++i) out[i] = function(in[0][i]);
  };
  const V one = splat(1);
  switch (operation) {
    case kCopy: return all([](V a, V, V) { return a; });
    case kAdd: return all([=](V a, V b, V) { return a + k * b; });
    case kMultiply: return all([](V a, V b, V) { return a * b; });
    case kDivide: return all([](V a, V b, V) { return a / b; });
    case kAddProduct: return all([=](V a, V b, V c) { return a + k * b * c; });
    case kAddQuotient: return all([=](V a, V b, V c) { return a + k * b / c; });
    case kLerp: return all([](V a, V b, V c) { return c < 0.5f ? a + c * (b - a) : b - (b - a) * (1 - c); });
    case kWhere: return all([](V a, V b, V c) { return a != 0 ? b : c; });
    case kClamp: return all([](V a, V b, V c) { return smaller(larger(a, b), c); });
    case kLess: return all([=](V a, V b, V) { return keep(a < b, one); });
    case kLessOrEqual: return all([=](V a, V b, V) { return keep(a <= b, one); });
    case kEqual: return all([=](V a, V b, V) { return keep(a == b, one); });
    case kUnequal: return all([=](V a, V b, V) { return keep(a != b, one); });
    case kNanToNumber: return all([](V a, V b, V c) { return a != a ? b : a == INFINITY ? c : larger(a, splat(-FLT_MAX)); });
    case kAbsolute: return all([](V a, V, V) { return a < 0 ? -a : a; });
    case kSign: return all([=](V a, V, V) { return keep(a > 0, one) - keep(a < 0, one); });
    case kRoot: return all([](V a, V, V) { return square_root(a); });
    case kSigmoid: return all([](V a, V, V) { return a != a ? a : keep(a > -80, sigmoid(a)); });
    case kSigmoidBackward: return all([](V a, V b, V) { return a * (1 - b) * b; });
    case kThresholdBackward: return all([](V a, V b, V c) { return keep(~(b <= c), a); });
    case kFloor: return by_lane([](float a) { return std::floor(a); });
    case kFraction: return by_lane([](float a) { return a - std::trunc(a); });
    case kExp: return by_lane([](float a) { return std::exp(a); });
    case kLog: return by_lane([](float a) { return std::log(a); });
    default: return by_lane([](float a) { return std::log1p(a); });
  }
}

// From [size, length] to [size].
inline void reduce(Operation operation, float k, const float* const* in, int64_t size, int64_t length, float* out) {
  auto all = [&](float start, auto step) {
    for (int64_t i = 0; i < size; ++i) {
      float total = start;
      for (int64_t j = 0; j < length; ++j) total = step(total, in[0][i * length + j], in[1][i * length + j]);
      out[i] = k * (operation == kNorm2 ? std::sqrt(total) : total);
    }
  };
  switch (operation) {
    case kSum: return all(0, [](float total, float a, float) { return total + a; });
    case kDot: return all(0, [](float total, float a, float b) { return total + a * b; });
    case kLargest: return all(-INFINITY, [](float total, float a, float) { return a != a ? a : std::max(total, a); });
    case kSmallest: return all(INFINITY, [](float total, float a, float) { return a != a ? a : std::min(total, a); });
    case kNorm1: return all(0, [](float total, float a, float) { return total + std::fabs(a); });
    default: return all(0, [](float total, float a, float) { return total + a * a; });
  }
}

// The inputs are the indices, the table's start and its number of rows, and the factor is a row's bytes. A negative
// index counts from the end, and one that is out of range is clamped.
inline void gather_table_rows(const Instruction& it, int64_t begin, int64_t end) {
  const int64_t rows = int64_t(it.inputs[2].constant), bytes = int64_t(it.factor);
  for (int64_t i = begin; i < end; ++i) {
    const int64_t index = ((const int64_t*)it.inputs[0].address)[i * it.inputs[0].strides[0]];
    const int64_t row = std::clamp<int64_t>(index < 0 ? index + rows : index, 0, rows - 1);
    std::memcpy(it.output.address + i * bytes, it.inputs[1].address + row * bytes, bytes);
  }
}

// The inputs are the indices, the values and the table's number of entries, and the factor is the table's stride.
inline void add_at_indices(const Instruction& it) {
  const Operand &indices = it.inputs[0], &values = it.inputs[1];
  for (int64_t i = 0; i < it.shape[2]; ++i) {
    const int64_t at = std::clamp<int64_t>(((const int64_t*)indices.address)[i * indices.strides[2]], 0, int64_t(it.inputs[2].constant) - 1);
    ((float*)it.output.address)[at * int64_t(it.factor)] += ((const float*)values.address)[i * values.strides[2]];
  }
}

inline void execute(const Instruction& it, int64_t begin, int64_t end) {
  if (it.operation == kGather) return gather_table_rows(it, begin, end);
  if (it.operation == kIndexAdd) return add_at_indices(it);
  static thread_local std::vector<float> storage;
  const bool reduces = it.operation >= kSum;
  const int64_t room = chunks((end - begin) * it.shape[1] * it.shape[2], kLanes) * kLanes;
  if (int64_t(storage.size()) < 4 * room) storage.resize(4 * room);
  float* const scratch = storage.data();
  const float* in[3];
  for (int i = 0; i < 3; ++i) in[i] = Rows{it.inputs[i], begin, end - begin, it.shape[1], it.shape[2]}.read(scratch + i * room);
  const Rows output{it.output, begin, end - begin, it.shape[1], reduces ? 1 : it.shape[2]};
  float* out = output.is_packed() ? output.in_place() : scratch + 3 * room;
  if (reduces) reduce(it.operation, float(it.factor), in, output.size(), it.shape[2], out);
  else elementwise(it.operation, float(it.factor), in, output.size(), out);
  if (!output.is_packed()) output.write(out);
}

EXPORT void arithmetic(const Instruction* instructions, int64_t count) {
  for (int64_t first = 0, last = 1; first < count; first = last++) {
    while (last < count && !instructions[last].starts_group) ++last;
    parallel_for(instructions[first].shape[0], kRowsPerArithmeticTask, [&](int64_t begin, int64_t end) {
      for (int64_t i = first; i < last; ++i) execute(instructions[i], begin, end);
    });
  }
}
