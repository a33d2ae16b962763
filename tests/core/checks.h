// What the known answers and the fuzzer share: plain models of the kernels, and a check.
#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "../../records/core/kernels/crc32c.h"
#include "../../records/core/kernels/decode.h"
#include "../../records/core/kernels/encode.h"
#include "../../records/core/kernels/key_hash.h"
#include "../../records/core/kernels/padding.h"
#include "../../records/core/kernels/resample.h"

#define CHECK(...) ((__VA_ARGS__) ? void() : recordloom::fail(__FILE__, __LINE__, #__VA_ARGS__))

namespace recordloom {

[[noreturn]] inline void fail(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
  std::abort();
}

using Strings = std::vector<std::string>;
using Numbers = std::vector<int64_t>;

inline Bytes bytes_of(const std::string& text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline std::string string_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }
inline Offsets offsets_of(const Numbers& numbers) { return {numbers.data(), numbers.size()}; }
inline Numbers numbers_of(const Buffer<int64_t>& buffer) { return {buffer.data(), buffer.end()}; }

inline Strings strings_of(const Pieces& pieces) {
  Strings strings;
  const uint8_t* data = pieces.data.data();
  for (size_t at = 1; at < pieces.offsets.size(); ++at) {
    strings.emplace_back(data + pieces.offsets[at - 1], data + pieces.offsets[at]);
  }
  return strings;
}

// Strings end to end, in a block with no slack, so that a sanitizer sees any read past the last.
class Batch {
 public:
  explicit Batch(const Strings& strings) {
    for (const std::string& text : strings) offsets_.push_back(offsets_.back() + text.size());
    data_.reset(new uint8_t[offsets_.back()]);
    uint8_t* out = data_.get();
    for (const std::string& text : strings) out = std::copy(text.begin(), text.end(), out);
  }

  Bytes bytes() const { return {data_.get(), static_cast<size_t>(offsets_.back())}; }

  Records records() const {
    const size_t count = offsets_.size() - 1;
    return {bytes(), {offsets_.data(), count}, {offsets_.data() + 1, count}};
  }

 private:
  std::unique_ptr<uint8_t[]> data_;
  Numbers offsets_ = {0};
};

inline uint32_t bitwise_crc(Bytes bytes) {
  uint32_t crc = ~0u;
  for (const uint8_t byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78;
  }
  return ~crc;
}

inline std::string plain_varint(uint64_t value) {
  const auto low = static_cast<char>(value % 128);
  return value < 128 ? std::string(1, low)
                     : static_cast<char>(low | 128) + plain_varint(value / 128);
}

inline std::optional<Numbers> plain_varints(Bytes run) {
  Numbers values;
  int place = 0;
  for (const uint8_t byte : run) {
    if (place == 10) return {};
    if (!place) values.push_back(0);
    values.back() |= static_cast<uint64_t>(byte % 128) << 7 * place;
    place = byte < 128 ? 0 : place + 1;
  }
  return place ? std::nullopt : std::optional(values);
}

// Decodes the first `size` bytes. The kernel may look at the rest.
inline std::optional<Numbers> kernel_varints(Bytes readable, size_t size) {
  const Bytes run{readable.data, size};
  const std::unique_ptr<int64_t[]> out(new int64_t[most_varints(run)]);
  int64_t* end = decode_varints(run, readable.end(), out.get());
  return end ? std::optional(Numbers(out.get(), end)) : std::nullopt;
}

// The share that each pixel of a line has in the pixel `at` of the result.
inline std::vector<double> plain_weights(const Sampling& line, size_t at) {
  const double centre = line.start + (at + 0.5) * line.step;
  std::vector<double> weights;
  double total = 0;
  for (size_t pixel = 0; pixel < line.size; ++pixel) {
    const double distance = std::abs(pixel + 0.5 - centre) / std::max(line.step, 1.0);
    total += weights.emplace_back(std::max(1 - distance, 0.0));
  }
  for (double& weight : weights) weight /= total;
  return weights;
}

template <typename T>
std::vector<T> resampled(const std::vector<T>& pixels, const Sampling& down,
                         const Sampling& across) {
  CHECK(down.is_valid() && across.is_valid());
  const size_t channels = pixels.size() / (down.size * across.size);
  std::vector<T> out(down.made * across.made * channels);
  resample_pixels(pixels.data(), channels, down, across, out.data());
  return out;
}

// Resamples a picture that repeats `samples`. Each result is the weighted mean, rounded.
template <typename T>
void check_resampling(Bytes samples, size_t channels, const Sampling& down,
                      const Sampling& across) {
  const double scale = sizeof(T) == 1 ? 1 : 257, rounding = std::is_integral_v<T> ? 0.5 : 0;
  const size_t pitch = across.size * channels;
  std::vector<T> pixels(down.size * pitch);
  for (size_t at = 0; at < pixels.size(); ++at) pixels[at] = samples[at % samples.size] * scale;
  const std::vector<T> out = resampled(pixels, down, across);
  auto found = out.begin();
  for (size_t row = 0; row < down.made; ++row) {
    const std::vector<double> of_rows = plain_weights(down, row);
    std::vector<double> line(pitch);
    for (size_t at = 0; at < pixels.size(); ++at) {
      line[at % pitch] += of_rows[at / pitch] * pixels[at];
    }
    for (size_t column = 0; column < across.made; ++column) {
      const std::vector<double> of_columns = plain_weights(across, column);
      std::vector<double> means(channels);
      for (size_t at = 0; at < pitch; ++at) {
        means[at % channels] += of_columns[at / channels] * line[at];
      }
      for (const double mean : means) CHECK(std::abs(*found++ - mean) <= rounding + scale / 1000);
    }
  }
}

constexpr std::array kResamplingChecks = {check_resampling<uint8_t>, check_resampling<uint16_t>,
                                          check_resampling<float>};

// Of the context, and of the feature lists.
using Kinds = std::array<std::map<std::string, Kind>, 2>;

// The result points into `batch` and `kinds`.
inline Decoded decoded(const Batch& batch, const Kinds& kinds, const DecodeOptions& options) {
  Decoded result;
  for (const auto& [key, kind] : kinds[0]) result.context.add(bytes_of(key), kind);
  for (const auto& [key, kind] : kinds[1]) result.lists.add(bytes_of(key), kind);
  decode_examples(batch.records(), options, result);
  return result;
}

// Encodes the declared columns again, and checks that each is sound.
class Reencoder {
 public:
  Strings operator()(const Decoded& result, size_t count, bool with_lists, bool framed = false) {
    const auto context = views(result.context, count, false);
    const auto lists = views(result.lists, count, true);
    Pieces records;
    CHECK(!encode_examples(context, with_lists ? &lists : nullptr, count, framed, records));
    return strings_of(records);
  }

 private:
  std::vector<ColumnView> views(const Map& map, size_t count, bool is_list) {
    std::vector<ColumnView> views;
    for (size_t at = 0; at < map.columns.size() && map.columns[at].column.kind; ++at) {
      const KeyColumn& key = map.columns[at];
      const Column& column = key.column;
      ColumnView& view = views.emplace_back();
      view.key = map.keys[at];
      view.kind = column.kind;
      view.values.data = column.values.data();
      view.string_offsets = column.string_stops.view();
      if (column.kind == kBytes) check_offsets(view.string_offsets, column.values.size());
      view.rows = rows(column.index, is_list ? key.steps.items() : count, column.count());
      if (is_list) view.steps = rows(key.steps, count, column.index.rows());
    }
    return views;
  }

  RowsView rows(const RowIndex& index, size_t count, size_t items) {
    Numbers& offsets = offsets_.emplace_back(numbers_of(index.offsets));
    for (size_t row = 0; index.is_even() && row <= index.rows(); ++row) {
      offsets.push_back(row * index.width());
    }
    CHECK(index.rows() == count && offsets.size() == count + 1);
    check_offsets(offsets_of(offsets), items);
    if (!index.present.size()) return {offsets_of(offsets)};
    CHECK(index.present.size() == count);
    for (size_t row = 0; row < count; ++row) {
      CHECK(index.present[row] || offsets[row] == offsets[row + 1]);
    }
    return {offsets_of(offsets), index.present.data()};
  }

  static void check_offsets(Offsets offsets, int64_t items) {
    CHECK(offsets[0] == 0 && offsets[offsets.size - 1] == items);
    CHECK(std::is_sorted(offsets.begin(), offsets.end()));
  }

  std::vector<Numbers> offsets_;
};

}  // namespace recordloom
