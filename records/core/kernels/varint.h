// Protobuf's variable-length integers: seven bits to a byte, the last without its top bit.
#pragma once

#include "buffer.h"

namespace recordloom {

constexpr size_t kLongestVarint = 10;

RECORDLOOM_INLINE size_t varint_size(uint64_t value) {
  size_t size = 1;
  for (; value >= 0x80; value >>= 7) ++size;
  return size;
}

RECORDLOOM_INLINE uint8_t* write_varint(uint8_t* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<uint8_t>(value | 0x80);
  *out++ = static_cast<uint8_t>(value);
  return out;
}

// Reads one varint, and moves `at` past it. False if it is cut or too long.
RECORDLOOM_INLINE bool read_varint(const uint8_t*& at, const uint8_t* end, uint64_t& value) {
  if (at < end && *at < 0x80) {
    value = *at++;
    return true;
  }
  value = 0;
  for (int shift = 0; shift < 70 && at < end; shift += 7) {
    const uint64_t byte = *at++;
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

// The most integers that `run` can hold.
size_t most_varints(Bytes run);

// Decodes a packed run into `out`, which has room for `most_varints`. Gives the end of the output,
// or null if the run is malformed. Memory may be read up to `readable_end`.
int64_t* decode_varints(Bytes run, const uint8_t* readable_end, int64_t* out);

// Integers of any width. The bits of an unsigned 64-bit one are stored as they are.
struct Integers {
  const void* data = nullptr;
  size_t width = 8;
  bool is_signed = true;
};

// A packed run for each row of `values`.
Pieces encode_varints(Integers values, Offsets rows);

}  // namespace recordloom
