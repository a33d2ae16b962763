// Rows of different lengths, spread out into a dense array.
#pragma once

#include "buffer.h"

namespace recordloom {

// Copies row `i` of `values`, as `rows` cuts them, to item `places[i]` of `dense`. An item has
// `item_size` bytes. False, with the copy unfinished, if a row lies outside either.
inline bool spread_rows(Bytes values, Offsets rows, Offsets places, size_t item_size,
                        Span<uint8_t> dense) {
  if (!item_size) return true;
  const uint64_t items = values.size / item_size, room = dense.size / item_size;
  for (size_t at = 0; at < places.size; ++at) {
    const uint64_t start = rows[at], stop = rows[at + 1], place = places[at];
    if (start > stop || stop > items || place > room || stop - start > room - place) return false;
    copy_bytes(dense.data + place * item_size, values.data + start * item_size,
               (stop - start) * item_size);
  }
  return true;
}

}  // namespace recordloom
