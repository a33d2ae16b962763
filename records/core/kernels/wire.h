// Walking the fields of a protobuf message that nobody vouches for.
#pragma once

#include "varint.h"

namespace recordloom {

enum WireType : uint32_t { kVarint, kFixed64, kDelimited, kStartGroup, kEndGroup, kFixed32 };

constexpr uint32_t tag_of(uint32_t number, WireType type = kDelimited) {
  return number << 3 | type;
}

// The three kinds of list in a Feature, under their field numbers.
enum Kind : uint32_t { kNoKind, kBytes, kFloat, kInt64 };

struct Field {
  uint32_t tag;
  Bytes content;  // Of a varint, its bytes.
};

// Thrown for bytes that protobuf would not parse.
struct Malformed {};

class FieldReader {
 public:
  // `depth` counts the messages around this one.
  FieldReader(Bytes message, int depth)
      : at_(message.begin()), end_(message.end()), depth_(depth) {}

  bool is_done() const { return at_ == end_; }

  RECORDLOOM_INLINE Field next() {
    // Nearly every field of an Example is a field 1 to 3, with a size of one or two bytes.
    if (end_ - at_ >= 2 && (at_[0] & 0xE7) == kDelimited && at_[0] >> 3) {
      if (at_[1] < 0x80) return take(2, at_[1]);
      if (end_ - at_ >= 3 && at_[2] < 0x80) return take(3, (at_[1] & 0x7F) | at_[2] << 7);
    }
    Field field;
    at_ = read_any(at_, end_, field, depth_);
    if ((field.tag & 7) == kEndGroup) throw Malformed();
    return field;
  }

 private:
  RECORDLOOM_INLINE Field take(size_t header, size_t size) {
    if (size > static_cast<size_t>(end_ - at_) - header) throw Malformed();
    const Field field{at_[0], {at_ + header, size}};
    at_ = field.content.end();
    return field;
  }

  static const uint8_t* read_any(const uint8_t* at, const uint8_t* end, Field& field, int depth);

  const uint8_t *at_, *end_;
  int depth_;
};

bool is_utf8(Bytes text);

}  // namespace recordloom
