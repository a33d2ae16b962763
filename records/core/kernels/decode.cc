// One pass over each record appends its values to their columns. Protobuf lets a later entry
// replace one with the same key, and a later kind an earlier one, so a column can take values back,
// and a misfit counts only once its record has ended.
#include "decode.h"

#include <functional>
#include <map>

namespace recordloom {
namespace {

enum Depth { kMapDepth = 1, kEntryDepth, kValueDepth, kStepDepth };

// The bytes that can be read before any values. In a record, the headers around them take more.
constexpr size_t kHeadroom = 8;

// What the value fields of one Feature add up to.
struct Feature {
  Kind kind = kNoKind;
  bool has_values = false;
};

class Decoder {
 public:
  Decoder(const Records& records, const DecodeOptions& options, Decoded& result)
      : records_(records), options_(options), result_(result) {
    for (size_t row = 0; row < records.size(); ++row) total_bytes_ += records[row].size;
  }

  void run() {
    for (KeyColumn& key : result_.context.columns) {
      key.column.index.expected_rows = records_.size();
      if (key.column.kind == kBytes) key.column.string_stops.reserve(records_.size());
    }
    try {
      for (; row_ < records_.size(); ++row_) read_record(records_[row_]);
    } catch (const Malformed&) {
      result_.fault = {Fault::kMalformed, row_, {}};
      return;
    } catch (const Fault& fault) {
      result_.fault = fault;
      return;
    }
    for (KeyColumn& key : result_.context.columns) {
      if (key.column.kind) key.column.set_rows(row_);
    }
    for (KeyColumn& key : result_.lists.columns) {
      if (key.column.kind) key.steps.set_rows(row_);
    }
  }

 private:
  void read_record(Bytes record) {
    seen_bytes_ += record.size;
    has_unknown_ = false;
    for (FieldReader fields(record, 0); !fields.is_done();) {
      const Field field = fields.next();
      if (field.tag == tag_of(1)) {
        read_map<false>(field.content, result_.context);
      } else if (field.tag == tag_of(2) && options_.with_lists) {
        read_map<true>(field.content, result_.lists);
      } else {
        has_unknown_ = true;
      }
    }
    if (has_unknown_) result_.rows_with_unknown_fields.push_back(row_);
    if (!misfits_.empty()) throw misfits_.begin()->second;
  }

  template <bool kIsList>
  void read_map(Bytes message, Map& map) {
    for (FieldReader fields(message, kMapDepth); !fields.is_done();) {
      const Field field = fields.next();
      if (field.tag == tag_of(1)) {
        if (kIsList || !read_usual_entry(field.content, map)) {
          read_entry<kIsList>(field.content, map);
        }
      } else {
        has_unknown_ = true;
      }
    }
  }

  // A short entry as every writer lays it out: a declared key, then its value. False for any other.
  RECORDLOOM_INLINE bool read_usual_entry(Bytes entry, Map& map) {
    if (entry.size < 8 || entry.size >= 0x80 || entry[0] != tag_of(1)) return false;
    const size_t name_size = entry[1];
    if (name_size + 8 > entry.size) return false;
    const Bytes name{entry.data + 2, name_size}, value{name.end() + 2, entry.size - name_size - 4};
    if (load<uint16_t>(name.end()) != (tag_of(2) | value.size << 8)) return false;
    const uint32_t number = map.keys.find(name);
    if (number == KeyTable::kNotFound || !misfits_.empty()) return false;
    if (!read_usual_row(value, map.columns[number].column, row_)) return false;
    ++result_.entries;
    return true;
  }

  // A short Feature of the column's kind with one field of values, for a new row.
  RECORDLOOM_INLINE bool read_usual_row(Bytes message, Column& column, size_t row) {
    const Kind kind = column.kind;
    if (message.size < 4 || message.size >= 0x80 || !kind || column.index.rows() > row)
      return false;
    const size_t size = message.size - 4;
    const size_t headers = tag_of(kind) | (size + 2) << 8 | tag_of(1) << 16 | size << 24;
    if (load<uint32_t>(message.data) != headers) return false;
    column.index.close_row(row, add_values({message.data + 4, size}, column));
    return true;
  }

  template <bool kIsList>
  RECORDLOOM_OUTLINE void read_entry(Bytes entry, Map& map) {
    Bytes name, value;
    size_t names = 0, values = 0;
    bool is_dropped = false;
    for (FieldReader fields(entry, kEntryDepth); !fields.is_done();) {
      const Field field = fields.next();
      if (field.tag == tag_of(1)) {
        if (names++ && !is_utf8(name)) throw Malformed();
        name = field.content;
      } else if (field.tag == tag_of(2)) {
        value = field.content;
        ++values;
      } else {
        is_dropped = true;
      }
    }
    if (values > 1) value = merged_values(entry);
    if (is_dropped) return drop_entry<kIsList>(name, value);

    uint32_t number = map.keys.find(name);
    if (number == KeyTable::kNotFound) number = add_key(map, name);
    ++result_.entries;
    KeyColumn& key = map.columns[number];
    if (!misfits_.empty()) misfits_.erase({kIsList, number});
    if (key.first_kind_row == row_) key.first_kind = kNoKind;
    const auto note = [&](Feature feature) {
      if (feature.kind != key.first_kind && !key.first_kind) {
        key.first_kind = feature.kind;
        key.first_kind_row = row_;
      }
      if (feature.kind != key.column.kind) note_misfit(kIsList, map, number, feature);
    };

    Column& column = key.column;
    if constexpr (kIsList) {
      if (column.kind) key.steps.set_rows(row_);
      size_t step = key.steps.items();
      for_each_step(value, [&](Bytes feature) {
        if (!read_usual_row(feature, column, step))
          note(read_row(feature, column, step, kStepDepth));
        ++step;
      });
      if (column.kind) column.set_rows(step), key.steps.close_row(row_, step);
    } else {
      note(read_row(value, column, row_, kValueDepth));
    }
  }

  // Messages merge as their bytes concatenate, once each is known to be whole.
  Bytes merged_values(Bytes entry) {
    merged_.resize(0);
    merged_.fill(kHeadroom, 0);
    for (FieldReader fields(entry, kEntryDepth); !fields.is_done();) {
      const Field field = fields.next();
      if (field.tag != tag_of(2)) continue;
      for (FieldReader inner(field.content, kValueDepth); !inner.is_done();) inner.next();
      copy_bytes(merged_.extend(field.content.size), field.content.data, field.content.size);
    }
    return {merged_.data() + kHeadroom, merged_.size() - kHeadroom};
  }

  // Protobuf leaves out an entry that has an unknown field, but still parses it.
  template <bool kIsList>
  void drop_entry(Bytes name, Bytes value) {
    has_unknown_ = true;
    if (!is_utf8(name)) throw Malformed();
    Column nowhere;
    const auto parse = [&](Bytes feature) {
      read_row(feature, nowhere, 0, kIsList ? kStepDepth : kValueDepth);
    };
    kIsList ? for_each_step(value, parse) : parse(value);
  }

  uint32_t add_key(Map& map, Bytes name) {
    if (!is_utf8(name)) throw Malformed();
    if (map.keys.size() >= options_.most_keys) {
      throw Fault{Fault::kTooManyKeys, row_, {}, 0, map.keys.size() + 1};
    }
    map.add(name, kNoKind);
    return static_cast<uint32_t>(map.keys.size() - 1);
  }

  void note_misfit(bool is_list, const Map& map, uint32_t number, Feature feature) {
    const Kind expected = map.columns[number].column.kind;
    if (expected ? feature.kind != kNoKind : feature.has_values && options_.refuses_undeclared) {
      const auto code = expected ? Fault::kWrongKind : Fault::kUndeclared;
      misfits_.insert({{is_list, number}, {code, row_, map.keys[number], expected, feature.kind}});
    }
  }

  template <typename Read>
  void for_each_step(Bytes feature_list, Read read) {
    for (FieldReader fields(feature_list, kValueDepth); !fields.is_done();) {
      const Field field = fields.next();
      if (field.tag == tag_of(1)) {
        read(field.content);
      } else {
        has_unknown_ = true;
      }
    }
  }

  // Makes a Feature row `row` of the column. It stays absent if it has another kind, or none.
  RECORDLOOM_INLINE Feature read_row(Bytes message, Column& column, size_t row, int depth) {
    if (column.index.rows() > row) column.set_rows(row);
    Feature feature;
    for (FieldReader fields(message, depth); !fields.is_done();) {
      const Field field = fields.next();
      const auto kind = static_cast<Kind>(field.tag >> 3 & 3);
      if (field.tag != tag_of(kind)) {
        has_unknown_ = true;
        continue;
      }
      if (feature.kind != kind) {
        if (feature.kind && feature.kind == column.kind) column.drop_open_values();
        feature = {kind, false};
      }
      feature.has_values |= kind == column.kind
                                ? read_list(field.content, column, depth + 1)
                                : skip_list(field.content, kind, column.kind, depth + 1);
    }
    if (column.kind && feature.kind == column.kind) column.index.close_row(row, column.count());
    return feature;
  }

  // Whether it had any value.
  RECORDLOOM_INLINE bool read_list(Bytes message, Column& column, int depth) {
    bool has_values = false;
    for (FieldReader fields(message, depth); !fields.is_done();) {
      const auto [tag, content] = fields.next();
      if (!holds_values(tag, column.kind)) {
        has_unknown_ = true;
        continue;
      }
      has_values |= content.size || column.kind == kBytes;
      add_values(content, column);
    }
    return has_values;
  }

  // Adds a string or a run of numbers, and gives the column's count.
  RECORDLOOM_INLINE size_t add_values(Bytes content, Column& column) {
    Buffer<uint8_t>& values = column.values;
    if (column.kind == kInt64) {
      if (!read_one_integer(content, values)) read_integers(content, values);
      return values.size() / 8;
    }
    const bool is_float = column.kind == kFloat;
    if (is_float && content.size % 4) throw Malformed();
    make_room(values, content.size);
    copy_bytes(values.extend(content.size), content.data, content.size);
    if (is_float) return values.size() / 4;
    column.string_stops.push(values.size());
    return column.string_stops.size() - 1;
  }

  bool skip_list(Bytes message, Kind kind, bool is_declared, int depth) {
    if (options_.parses_all || is_declared) {
      scratch_.kind = kind;
      scratch_.values.resize(0);
      scratch_.string_stops.resize(0);
      return read_list(message, scratch_, depth);
    }
    for (FieldReader fields(message, depth); !fields.is_done();) fields.next();
    return false;
  }

  static bool holds_values(uint32_t tag, Kind kind) {
    return tag == tag_of(1) || (kind == kInt64 && tag == tag_of(1, kVarint)) ||
           (kind == kFloat && tag == tag_of(1, kFixed32));
  }

  // A run of one varint of up to eight bytes, with no branch on its size. False for any other.
  RECORDLOOM_INLINE bool read_one_integer(Bytes run, Buffer<uint8_t>& values) {
    if (!run.size || run.size > 8) return false;
    const size_t unused = 64 - 8 * run.size;
    uint64_t word = load<uint64_t>(run.end() - kHeadroom) >> unused;
    if ((word & 0x8080808080808080) != uint64_t{0x0080808080808080} >> unused) return false;
    word = (word & 0x007F007F007F007F) | (word & 0x7F007F007F007F00) >> 1;
    word = (word & 0x00003FFF00003FFF) | (word & 0x3FFF00003FFF0000) >> 2;
    word = (word & 0x000000000FFFFFFF) | (word & 0x0FFFFFFF00000000) >> 4;
    make_room(values, 8);
    store(values.extend(8), word);
    return true;
  }

  RECORDLOOM_OUTLINE void read_integers(Bytes run, Buffer<uint8_t>& values) {
    if (run.size < 8) {
      make_room(values, 8 * run.size);
      for (const uint8_t* at = run.begin(); at < run.end();) {
        uint64_t value;
        if (!read_varint(at, run.end(), value)) throw Malformed();
        store(values.extend(8), value);
      }
      return;
    }
    make_room(values, 8 * most_varints(run));
    const Bytes all = records_.data;
    const bool is_in_place =
        std::less_equal<>()(all.begin(), run.begin()) && std::less_equal<>()(run.end(), all.end());
    int64_t* first = reinterpret_cast<int64_t*>(values.end());
    const int64_t* last = decode_varints(run, is_in_place ? all.end() : run.end(), first);
    if (!last) throw Malformed();
    values.extend(8 * (last - first));
  }

  RECORDLOOM_INLINE void make_room(Buffer<uint8_t>& values, size_t size) {
    if (size > values.room()) grow(values, size);
  }

  // Grows a column at once to its share of all records, since growing by steps copies it twice.
  RECORDLOOM_OUTLINE void grow(Buffer<uint8_t>& values, size_t size) {
    const double left = static_cast<double>(total_bytes_ - seen_bytes_);
    const double likely = 1.125 * left * (values.size() + size) / seen_bytes_;
    values.reserve(size + static_cast<size_t>(&values == &scratch_.values ? 0 : likely));
  }

  const Records& records_;
  const DecodeOptions& options_;
  Decoded& result_;
  size_t row_ = 0, seen_bytes_ = 0, total_bytes_ = 0;
  bool has_unknown_ = false;
  std::map<std::pair<bool, uint32_t>, Fault> misfits_;  // Of this record, by map and key.
  Buffer<uint8_t> merged_;
  Column scratch_;
};

}  // namespace

void Map::add(Bytes key, Kind kind) {
  keys.add(key);
  Column& column = columns.emplace_back().column;
  column.kind = kind;
  if (kind == kBytes) column.string_stops.push(0);
}

void decode_examples(const Records& records, const DecodeOptions& options, Decoded& result) {
  Decoder(records, options, result).run();
}

}  // namespace recordloom
