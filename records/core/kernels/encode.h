// Columns to serialized Examples and SequenceExamples, in the bytes that protobuf would write.
#pragma once

#include <vector>

#include "fault.h"
#include "wire.h"

namespace recordloom {

// Cuts items into rows. Offsets ascend, and lie inside what they cut.
struct RowsView {
  Offsets offsets;
  const uint8_t* present = nullptr;  // Null if all are.

  bool has(size_t row) const { return !present || present[row]; }
};

struct ColumnView {
  Bytes key;
  Kind kind = kNoKind;
  Integers values;  // For strings and floats, only `data` counts.
  Offsets string_offsets;
  RowsView rows;
  RowsView steps;  // Of a feature list: cuts `rows` into records.
};

// Serializes `count` records, with keys in the given order, each in a frame if `framed`. Without
// `lists` they are Examples.
Fault encode_examples(const std::vector<ColumnView>& context, const std::vector<ColumnView>* lists,
                      size_t count, bool framed, Pieces& records);

}  // namespace recordloom
