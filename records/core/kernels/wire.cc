#include "wire.h"

namespace recordloom {
namespace {

constexpr int kDeepest = 100;  // Protobuf counts messages and groups together.
constexpr int kLongestTag = 5;

}  // namespace

const uint8_t* FieldReader::read_any(const uint8_t* at, const uint8_t* end, Field& field,
                                     int depth) {
  const uint8_t* start = at;
  uint64_t tag, size = 0;
  if (!read_varint(at, end, tag) || at - start > kLongestTag || tag > UINT32_MAX) throw Malformed();
  if (tag < 8) throw Malformed();
  field.tag = static_cast<uint32_t>(tag);
  start = at;
  switch (tag & 7) {
    case kVarint:
      if (!read_varint(at, end, size)) throw Malformed();
      field.content = {start, static_cast<size_t>(at - start)};
      return at;
    case kFixed64: size = 8; break;
    case kFixed32: size = 4; break;
    case kDelimited:
      if (!read_varint(at, end, size)) throw Malformed();
      break;
    case kStartGroup: {
      if (depth == kDeepest) throw Malformed();
      Field inner;
      do at = read_any(at, end, inner, depth + 1);
      while ((inner.tag & 7) != kEndGroup);
      if (inner.tag != tag + 1) throw Malformed();
      break;
    }
    case kEndGroup: break;
    default: throw Malformed();
  }
  if (size > static_cast<uint64_t>(end - at)) throw Malformed();
  field.content = {at, static_cast<size_t>(size)};
  return at + size;
}

bool is_utf8(Bytes text) {
  constexpr uint32_t kLeast[] = {0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size;) {
    const uint8_t lead = text[at++];
    if (lead < 0x80) continue;
    const size_t more = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
    if (lead < 0xC0 || lead > 0xF4 || more > text.size - at) return false;
    uint32_t point = lead & 0x3F >> more;
    for (const size_t stop = at + more; at < stop; ++at) {
      if ((text[at] & 0xC0) != 0x80) return false;
      point = point << 6 | (text[at] & 0x3F);
    }
    if (point < kLeast[more] || point > 0x10FFFF || point >> 11 == 0xD800 >> 11) return false;
  }
  return true;
}

}  // namespace recordloom
