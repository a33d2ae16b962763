// Resizing a picture with a triangle filter, which widens as the picture shrinks.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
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

constexpr size_t kLanes = 4;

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

}  // namespace resampling

// Both samplings must be valid, and `channels` above 0. Whole rows are added up first, since that
// is most of the work and vectorizes well.
template <typename T>
void resample_pixels(const T* pixels, size_t channels, const Sampling& down, const Sampling& across,
                     T* out) {
  using resampling::kLanes;
  const resampling::Filter rows(down), columns(across);
  const size_t pitch = across.size * channels, left = columns.firsts.front() * channels;
  const size_t used = (columns.firsts.back() + columns.counts.back()) * channels - left;
  const size_t made = across.made * channels;
  std::vector<float> tall(used + kLanes), wide(made + kLanes);
  float* __restrict sums = tall.data();
  float* __restrict results = wide.data();
  for (size_t row = 0; row < down.made; ++row, out += made) {
    std::fill_n(sums, used, 0.0f);
    for (size_t tap = 0; tap < rows.counts[row]; ++tap) {
      const T* source = pixels + (rows.firsts[row] + tap) * pitch + left;
      const float weight = rows.weights[row * rows.stride + tap];
      for (size_t at = 0; at < used; ++at) sums[at] += weight * source[at];
    }
    // Lanes past the last channel spill into the next pixel, which then overwrites them.
    for (size_t column = 0; column < across.made; ++column) {
      const float* weights = &columns.weights[column * columns.stride];
      for (size_t channel = 0; channel < channels; channel += kLanes) {
        const float* source = sums + columns.firsts[column] * channels - left + channel;
        float lanes[kLanes] = {};
        for (size_t tap = 0; tap < columns.counts[column]; ++tap, source += channels) {
          for (size_t lane = 0; lane < kLanes; ++lane) lanes[lane] += weights[tap] * source[lane];
        }
        std::copy_n(lanes, kLanes, results + column * channels + channel);
      }
    }
    for (size_t at = 0; at < made; ++at) {
      if constexpr (std::is_integral_v<T>) {
        const float most = std::numeric_limits<T>::max();
        out[at] = static_cast<T>(static_cast<int32_t>(std::min(results[at] + 0.5f, most)));
      } else {
        out[at] = results[at];
      }
    }
  }
}

}  // namespace recordloom
