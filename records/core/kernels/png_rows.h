// PNG's filters, undone. Each byte is stored as its difference from a guess by its neighbours.
#pragma once

#include <algorithm>

#include "buffer.h"
#include "cpu.h"

namespace recordloom {
namespace png {

enum Filter : uint8_t { kNone, kSub, kUp, kAverage, kPaeth };

// The neighbour that is nearest to `left + up - corner`. In a photograph no branch could be
// predicted, so masks choose.
RECORDLOOM_INLINE int nearest(int left, int up, int corner) {
  const int low = std::min(left, up), high = std::max(left, up);
  const int threshold = 3 * corner - left - up;
  const int inner = corner ^ ((corner ^ low) & -int(high <= threshold));
  return inner ^ ((inner ^ high) & -int(threshold <= low));
}

// A pixel has `kStep` bytes. `above` is null for the first row.
template <size_t kStep, typename Guess>
void add_guesses(const uint8_t* line, const uint8_t* above, uint8_t* row, size_t size,
                 Guess guess) {
  int left[kStep] = {}, corner[kStep] = {};
  for (size_t at = 0; at < size; at += kStep) {
    for (size_t lane = 0; lane < kStep; ++lane) {
      const int up = above ? above[at + lane] : 0;
      left[lane] = (line[at + lane] + guess(left[lane], up, corner[lane])) & 255;
      corner[lane] = up;
      row[at + lane] = static_cast<uint8_t>(left[lane]);
    }
  }
}

template <size_t kStep>
bool unfilter(const uint8_t* lines, size_t count, size_t size, uint8_t* row) {
  const uint8_t* above = nullptr;
  for (; count--; lines += size + 1, above = row, row += size) {
    const auto add = [&](auto guess) { add_guesses<kStep>(lines + 1, above, row, size, guess); };
    switch (lines[0]) {
      case kNone: copy_bytes(row, lines + 1, size); break;
      case kSub: add([](int left, int, int) { return left; }); break;
      case kUp: add([](int, int up, int) { return up; }); break;
      case kAverage: add([](int left, int up, int) { return (left + up) >> 1; }); break;
      case kPaeth:
        add([](int left, int up, int corner) { return nearest(left, up, corner); });
        break;
      default: return false;
    }
  }
  return true;
}

}  // namespace png

// Fills `rows` from `lines`, each of which is a filter's number and `row_size` bytes, in pixels of
// `step` bytes. False, with the rows unfinished, for an unknown filter or sizes that do not fit.
inline bool unfilter_png(Bytes lines, size_t row_size, size_t step, Span<uint8_t> rows) {
  if (!step || !row_size || row_size % step || rows.size % row_size) return false;
  const size_t count = rows.size / row_size;
  if (lines.size != rows.size + count) return false;
  const auto unfilter = step == 1   ? png::unfilter<1>
                        : step == 2 ? png::unfilter<2>
                        : step == 3 ? png::unfilter<3>
                        : step == 4 ? png::unfilter<4>
                        : step == 6 ? png::unfilter<6>
                        : step == 8 ? png::unfilter<8>
                                    : nullptr;
  return unfilter && unfilter(lines.data, count, row_size, rows.data);
}

}  // namespace recordloom
