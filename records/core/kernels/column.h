// The columns that decoding fills.
#pragma once

#include "wire.h"

namespace recordloom {

// Cuts items into rows. It stores nothing while all rows are there and equally long.
class RowIndex {
 public:
  size_t rows() const { return rows_; }
  size_t items() const { return items_; }
  bool is_even() const { return !offsets.size(); }
  size_t width() const { return width_; }

  // Ends a row at item `stop`.
  RECORDLOOM_INLINE void close_row(size_t stop) {
    if (is_even() && !rows_) width_ = stop;
    if (!is_even() || stop - items_ != width_) {
      spell_out();
      offsets.push(stop);
      if (present.size()) present.push(1);
    }
    items_ = stop;
    ++rows_;
  }

  // Adds absent rows, or takes rows back, until there are `rows`.
  RECORDLOOM_INLINE void set_rows(size_t rows) {
    if (rows != rows_) rows > rows_ ? add_absent(rows - rows_) : truncate(rows);
  }

  Buffer<int64_t> offsets;  // Empty if `is_even`.
  Buffer<uint8_t> present;  // Empty if no row was ever absent.

 private:
  RECORDLOOM_INLINE void spell_out() {
    if (!is_even()) return;
    offsets.reserve(rows_ + 16);
    for (size_t row = 0; row <= rows_; ++row) offsets.push(row * width_);
  }

  void add_absent(size_t count) {
    spell_out();
    offsets.fill(count, items_);
    if (!present.size()) present.fill(rows_, 1);
    present.fill(count, 0);
    rows_ += count;
  }

  void truncate(size_t rows) {
    items_ = is_even() ? rows * width_ : offsets[rows];
    rows_ = rows;
    if (!is_even()) offsets.resize(rows + 1);
    if (present.size()) present.resize(rows);
  }

  size_t rows_ = 0, items_ = 0, width_ = 0;
};

// The lists under one key: a row for each record, or for each step of a feature list.
struct Column {
  Kind kind = kNoKind;
  Buffer<uint8_t> values;        // The strings, floats or 64-bit integers, end to end.
  Buffer<int64_t> string_stops;  // With a leading 0.
  RowIndex index;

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
