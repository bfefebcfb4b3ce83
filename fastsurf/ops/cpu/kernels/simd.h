// Vectors at the native width of the instruction set that this build targets.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>
#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "sizes.h"

// The parameters of an export are pointers, int64_t and float, as Python passes them. On Apple's ARM a narrower
// integer would shift the arguments after it.
#define EXPORT extern "C" __attribute__((visibility("default")))
#define INLINE inline __attribute__((always_inline))

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

using Floats = float __attribute__((vector_size(kLanes * 4)));
using Ints = int32_t __attribute__((vector_size(kLanes * 4)));
using Uints = uint32_t __attribute__((vector_size(kLanes * 4)));
using Quad = float __attribute__((vector_size(16)));  // one table row

template <class V = Floats>
INLINE V load(const void* from) {
  V v;
  std::memcpy(&v, from, sizeof v);
  return v;
}
template <class V>
INLINE void store(void* to, V v) { std::memcpy(to, &v, sizeof v); }

// Into the second-level cache, which can wait for many more lines at once than the first.
INLINE void fetch_ahead(const void* from) { __builtin_prefetch(from, 0, 2); }

INLINE Floats splat(float x) { return x - Floats{}; }
INLINE Ints truncated(Floats x) { return __builtin_convertvector(x, Ints); }
INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
INLINE Floats keep(Ints mask, Floats x) { return mask ? x : Floats{}; }

// NaN becomes `low`, so a clamped value is always safe to index with.
template <class V>
INLINE V clamped(V x, V low, V high) {
  x = x > low ? x : low;
  return x < high ? x : high;
}
INLINE Floats clamped(Floats x, float low, float high) { return clamped(x, splat(low), splat(high)); }

INLINE Ints lane_numbers() {
  static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(numbers);
}

INLINE float sum(Floats x) {
#if defined(__AVX512F__)
  return _mm512_reduce_add_ps(x);
#else
#if defined(__AVX2__)
  Quad q = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
#else
  Quad q = x;
#endif
  return (q[0] + q[2]) + (q[1] + q[3]);
#endif
}

// Bit i is set where lane i of a comparison holds.
INLINE uint32_t bits(Ints mask) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask((__m512i)mask);
#elif defined(__AVX2__)
  return _mm256_movemask_ps((__m256)mask);
#elif defined(__SSE2__)
  return _mm_movemask_ps((__m128)mask);
#elif defined(__aarch64__)
  return vaddvq_s32(mask & Ints{1, 2, 4, 8});
#else
  return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}

INLINE Floats square_root(Floats x) {
#if defined(__AVX512F__)
  return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#elif defined(__aarch64__)
  return vsqrtq_f32(x);
#else
  return Floats{std::sqrt(x[0]), std::sqrt(x[1]), std::sqrt(x[2]), std::sqrt(x[3])};
#endif
}

INLINE Floats sigmoid(Floats x) {
  // e^-x = 2^n e^r, with |r| <= ln(2) / 2 small enough for a short Taylor series.
  Floats y = -clamped(x, -80.f, 80.f);
  Ints biased = truncated(y * 1.44269504f + 127.5f);
  Floats r = y - to_floats(biased - 127) * 0.69314718f;
  Floats series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
  return 1 / (1 + series * (Floats)(biased << 23));
}

// Loads one table row into each quad of the vector. Quad q takes the row `rows[kRowWidth * q]`.
INLINE Floats load_rows(const float* table, const uint32_t* rows) {
  auto row = [&](int q) { return load<Quad>(table + kRowWidth * size_t(rows[kRowWidth * q])); };
#if defined(__AVX512F__)
  __m512 v = _mm512_castps128_ps512(row(0));
  v = _mm512_mask_broadcast_f32x4(v, 0x00f0, row(1));
  v = _mm512_mask_broadcast_f32x4(v, 0x0f00, row(2));
  return _mm512_mask_broadcast_f32x4(v, 0xf000, row(3));
#elif defined(__AVX2__)
  return _mm256_set_m128(row(1), row(0));
#else
  return row(0);
#endif
}

// Lanes Start, Start + 2, ... of `first`, then of `second`.
template <int Start, int... Lane>
INLINE Ints every_other(Ints first, Ints second, std::integer_sequence<int, Lane...> = {}) {
  if constexpr (sizeof...(Lane)) return __builtin_shufflevector(first, second, (2 * Lane + Start)...);
  else return every_other<Start>(first, second, std::make_integer_sequence<int, kLanes>{});
}

INLINE Ints gather(const int32_t* words, Ints at) {
#if defined(__AVX512F__)
  return (Ints)_mm512_i32gather_epi32((__m512i)at, words, 4);
#elif defined(__AVX2__)
  return (Ints)_mm256_i32gather_epi32(words, (__m256i)at, 4);
#else
  return Ints{words[at[0]], words[at[1]], words[at[2]], words[at[3]]};
#endif
}

struct Vec3 {
  float x, y, z;
  Vec3 operator+(Vec3 o) const { return {x + o.x, y + o.y, z + o.z}; }
  Vec3 operator-(Vec3 o) const { return {x - o.x, y - o.y, z - o.z}; }
  Vec3 operator*(float s) const { return {x * s, y * s, z * s}; }
};
INLINE float dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE float norm(Vec3 a) { return std::sqrt(dot(a, a)); }

// Denormals cost a hundred cycles each, and decaying optimiser moments are full of them.
struct FlushDenormals {
#if defined(__SSE2__)
  unsigned saved = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#elif defined(__aarch64__)
  uint64_t saved;
  FlushDenormals() {
    __asm__ volatile("mrs %0, fpcr" : "=r"(saved));
    set_control(saved | 1 << 24);  // the FZ bit
  }
  ~FlushDenormals() { set_control(saved); }
  static void set_control(uint64_t word) { __asm__ volatile("msr fpcr, %0" : : "r"(word) : "memory"); }
#else
  ~FlushDenormals() {}
#endif
};
