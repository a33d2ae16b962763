// Resizing a picture with a triangle filter, which widens as the picture shrinks.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <vector>

namespace recordloom {

// Pixel `i` of `made` is centred at `start + (i + 0.5) * step` in a line of `size` pixels.
struct Sampling {
  size_t size, made;
  double start, step;

  // Every centre is inside the line, so that it has a pixel to be made from.
  bool is_valid() const {
    return made > 0 && step > 0 && start >= 0 && start + (made - 0.5) * step < size;
  }
};

namespace resampling {

// Several channels, of several rows, are summed side by side.
#if defined(__GNUC__) && !defined(RECORDLOOM_NO_SIMD)
using Lanes = float __attribute__((vector_size(16)));
#else
using Lanes = float;
#endif
constexpr size_t kLanes = sizeof(Lanes) / sizeof(float), kRows = 4;

// Pixel `i` is made from `counts[i]` pixels from `firsts[i]` on. Its weights start at `i * stride`.
struct Filter {
  std::vector<size_t> firsts, counts;
  std::vector<float> weights;
  size_t stride;

  explicit Filter(const Sampling& line) : firsts(line.made), counts(line.made) {
    const double radius = std::max(line.step, 1.0);
    stride = static_cast<size_t>(std::min<double>(2 * radius + 2, line.size));
    weights.resize(line.made * stride);
    for (size_t at = 0; at < line.made; ++at) {
      const double centre = line.start + (at + 0.5) * line.step - 0.5;
      const double first = std::max(std::floor(centre - radius) + 1, 0.0);
      const double stop = std::min<double>(std::ceil(centre + radius), line.size);
      firsts[at] = static_cast<size_t>(first);
      counts[at] = static_cast<size_t>(stop - first);
      float* own = &weights[at * stride];
      double total = 0;
      for (size_t tap = 0; tap < counts[at]; ++tap) {
        total += own[tap] = static_cast<float>(radius - std::abs(first + tap - centre));
      }
      for (size_t tap = 0; tap < counts[at]; ++tap) own[tap] *= static_cast<float>(1 / total);
    }
  }
};

// Makes the `size` sums of one row, from source rows that are `pitch` apart.
template <typename T>
void filter_down(const Filter& filter, size_t row, const T* pixels, size_t pitch, size_t size,
                 float* __restrict sums) {
  const T* source = pixels + filter.firsts[row] * pitch;
  const float* weights = &filter.weights[row * filter.stride];
  const size_t count = filter.counts[row];
  // Two source rows at a time halve the passes over `sums`.
  for (size_t at = 0; at < size; ++at) sums[at] = count % 2 ? weights[0] * source[at] : 0;
  for (size_t tap = count % 2; tap < count; tap += 2) {
    const T *upper = source + tap * pitch, *lower = upper + pitch;
    const float first = weights[tap], second = weights[tap + 1];
    for (size_t at = 0; at < size; ++at) sums[at] += first * upper[at] + second * lower[at];
  }
}

// Makes `kRows` rows from their sums, which start at the first pixel that is used. Lanes past the
// last channel spill into the next pixel, which then overwrites them.
inline void filter_across(const Filter& filter, size_t channels, const float* __restrict sums,
                          size_t sums_pitch, float* __restrict results, size_t results_pitch) {
  for (size_t column = 0; column < filter.firsts.size(); ++column) {
    const float* weights = &filter.weights[column * filter.stride];
    const float* first = sums + (filter.firsts[column] - filter.firsts[0]) * channels;
    for (size_t channel = 0; channel < channels; channel += kLanes) {
      Lanes totals[kRows] = {};
      for (size_t tap = 0; tap < filter.counts[column]; ++tap) {
        for (size_t row = 0; row < kRows; ++row) {
          Lanes source;
          std::memcpy(&source, first + row * sums_pitch + tap * channels + channel, sizeof source);
          totals[row] += weights[tap] * source;
        }
      }
      for (size_t row = 0; row < kRows; ++row) {
        std::memcpy(results + row * results_pitch + column * channels + channel, &totals[row],
                    sizeof(Lanes));
      }
    }
  }
}

template <typename T>
T rounded(float value) {
  if constexpr (std::is_integral_v<T>) {
    const auto nearest = static_cast<int32_t>(value + 0.5f);
    return static_cast<T>(std::min<int32_t>(nearest, std::numeric_limits<T>::max()));
  } else {
    return value;
  }
}

}  // namespace resampling

// Both samplings must be valid, and `channels` above 0. The height is filtered first, since that
// pass reads the most and vectorizes best.
template <typename T>
void resample_pixels(const T* pixels, size_t channels, const Sampling& down, const Sampling& across,
                     T* out) {
  using namespace resampling;
  const Filter rows(down), columns(across);
  const size_t left = columns.firsts.front() * channels, made = across.made * channels;
  const size_t used = (columns.firsts.back() + columns.counts.back()) * channels - left;
  const size_t sums_pitch = used + kLanes, results_pitch = made + kLanes;
  std::vector<float> sums(kRows * sums_pitch), results(kRows * results_pitch);
  for (size_t top = 0; top < down.made; top += kRows) {
    const size_t count = std::min(kRows, down.made - top);
    for (size_t row = 0; row < count; ++row) {
      filter_down(rows, top + row, pixels + left, across.size * channels, used,
                  &sums[row * sums_pitch]);
    }
    filter_across(columns, channels, sums.data(), sums_pitch, results.data(), results_pitch);
    for (size_t row = 0; row < count; ++row) {
      std::transform(&results[row * results_pitch], &results[row * results_pitch + made],
                     out + (top + row) * made, rounded<T>);
    }
  }
}

}  // namespace recordloom
