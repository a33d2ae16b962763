// The columns that decoding fills.
#pragma once

#include "wire.h"

namespace recordloom {

// Cuts items into rows. It stores nothing while all rows are there and equally long.
class RowIndex {
  static constexpr size_t kUneven = SIZE_MAX;

  size_t rows_ = 0, items_ = 0, width_ = 0;

 public:
  size_t rows() const { return rows_; }
  size_t items() const { return items_; }
  bool is_even() const { return width_ != kUneven; }
  size_t width() const { return width_; }

  // Ends row `row` at item `stop`. Rows that were passed over are absent.
  RECORDLOOM_INLINE void close_row(size_t row, size_t stop) {
    const size_t gap = row - rows_;
    if (stop - items_ == width_ && !gap) {
      // The pattern holds.
    } else if (present.size() && gap < 8) {
      // Always eight of each, since a branch on the gap would often be guessed wrong.
      int64_t* const stops = offsets.reserve(8);
      std::fill_n(stops, 8, int64_t(items_));
      stops[gap] = stop;
      offsets.resize(row + 2);
      store(present.reserve(8), uint64_t{1} << 8 * gap);
      present.resize(row + 1);
    } else if (gap || is_even()) {
      break_pattern(row, stop);
    } else {
      offsets.push(stop);
    }
    items_ = stop;
    rows_ = row + 1;
  }

  // Adds absent rows, or takes rows back, until there are `rows`.
  RECORDLOOM_INLINE void set_rows(size_t rows) {
    if (rows != rows_) rows > rows_ ? add_absent(rows - rows_) : truncate(rows);
  }

  Buffer<int64_t> offsets;   // Empty if `is_even`.
  Buffer<uint8_t> present;   // Empty if no row was ever absent.
  size_t expected_rows = 0;  // Saves growing them by steps.

 private:
  RECORDLOOM_OUTLINE void break_pattern(size_t row, size_t stop) {
    if (!row && is_even()) {
      width_ = stop;
      return;
    }
    row > rows_ ? add_absent(row - rows_) : spell_out();
    offsets.push(stop);
    if (present.size()) present.push(1);
  }

  void spell_out() {
    if (!is_even()) return;
    offsets.reserve(std::max(rows_, expected_rows) + 9);
    for (size_t row = 0; row <= rows_; ++row) offsets.push(row * width_);
    width_ = kUneven;
  }

  void add_absent(size_t count) {
    spell_out();
    offsets.fill(count, items_);
    if (!present.size()) {
      present.reserve(std::max(rows_, expected_rows) + 8);
      present.fill(rows_, 1);
    }
    present.fill(count, 0);
    rows_ += count;
  }

  void truncate(size_t rows) {
    items_ = is_even() ? rows * width_ : offsets[rows];
    rows_ = rows;
    if (!is_even()) offsets.resize(rows + 1);
    if (present.size()) present.resize(rows);
  }
};

// The lists under one key: a row for each record, or for each step of a feature list.
// All that an even column of numbers touches lies in its first cache line.
struct alignas(64) Column {
  Kind kind = kNoKind;
  Buffer<uint8_t> values;  // The strings, floats or 64-bit integers, end to end.
  RowIndex index;
  Buffer<int64_t> string_stops;  // With a leading 0.

  RECORDLOOM_INLINE size_t count() const {
    return kind == kBytes ? string_stops.size() - 1 : values.size() >> (kind == kFloat ? 2 : 3);
  }

  // Forgets the values that are in no row.
  void drop_open_values() {
    const size_t kept = index.items();
    if (kind == kBytes) string_stops.resize(kept + 1);
    values.resize(kind == kBytes ? string_stops[kept] : kept * (kind == kFloat ? 4 : 8));
  }

  RECORDLOOM_INLINE void set_rows(size_t rows) {
    const bool shrinks = rows < index.rows();
    index.set_rows(rows);
    if (shrinks) drop_open_values();
  }
};

}  // namespace recordloom
