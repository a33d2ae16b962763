// Serialized Examples and SequenceExamples to columns, in every encoding that protobuf reads.
#pragma once

#include <vector>

#include "column.h"
#include "fault.h"
#include "frames.h"
#include "key_table.h"

namespace recordloom {

// All that is known of one key of a map.
struct KeyColumn {
  Column column;   // Without a kind, the key's values are skipped.
  RowIndex steps;  // Of a feature list: cuts the column's rows into records.
  // Of a key that is not declared: the kind in the first record that has one.
  Kind first_kind = kNoKind;
  size_t first_kind_row = 0;
};

// The features of the context, or the feature lists. Declared keys come first.
struct Map {
  KeyTable keys;
  std::vector<KeyColumn> columns;

  // `key` is new, and outlives the map.
  void add(Bytes key, Kind kind);
};

struct DecodeOptions {
  bool with_lists = false;  // Otherwise feature lists are an unknown field.
  // Parse the values of keys that are not declared too. Otherwise only their outline is parsed.
  bool parses_all = false;
  bool refuses_undeclared = false;
  size_t most_keys = SIZE_MAX;
};

struct Decoded {
  Map context, lists;
  size_t entries = 0;
  std::vector<int64_t> rows_with_unknown_fields;
  Fault fault;  // That of the first record that has one. The columns are then unfinished.
};

// Fills the columns that were declared in `result`. Its keys may point into `records`.
void decode_examples(const Records& records, const DecodeOptions& options, Decoded& result);

}  // namespace recordloom
