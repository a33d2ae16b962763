#include "varint.h"

#if defined(RECORDLOOM_X86)
#include <immintrin.h>
#define RECORDLOOM_BMI __attribute__((target("avx2,bmi,bmi2,lzcnt")))
#endif

namespace recordloom {
namespace {

int64_t* decode_bytewise(const uint8_t* at, const uint8_t* end, int64_t* out) {
  for (uint64_t value; at < end; *out++ = static_cast<int64_t>(value)) {
    if (!read_varint(at, end, value)) return nullptr;
  }
  return out;
}

template <typename T>
uint8_t* encode_bytewise(const T* at, const T* end, uint8_t* out) {
  for (; at < end; ++at) out = write_varint(out, static_cast<uint64_t>(*at));
  return out;
}

#if defined(RECORDLOOM_X86)
constexpr uint64_t kPayloadBits = 0x7F7F7F7F7F7F7F7F;
const bool use_bit_gather = has_fast_bit_gather();

RECORDLOOM_BMI inline uint64_t top_bits(const uint8_t* at) {
  const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(at));
  return static_cast<uint32_t>(_mm256_movemask_epi8(bytes));
}

// Finds the ends of all varints in 64 bytes at once, so that no branch depends on a value's size.
RECORDLOOM_BMI int64_t* decode_by_blocks(const uint8_t* at, const uint8_t* end,
                                         const uint8_t* readable_end, int64_t* out) {
  while (at < end && readable_end - at >= 64 + 16) {
    const uint64_t goes_on = top_bits(at) | top_bits(at + 32) << 32;
    uint64_t stops = _bzhi_u64(~goes_on, std::min<ptrdiff_t>(end - at, 64));
    if (!stops) return nullptr;
    uint64_t eight_on = goes_on & goes_on >> 1;
    eight_on &= eight_on >> 2;
    eight_on &= eight_on >> 4;
    size_t start = 0;
    if (!eight_on) {
      for (; stops; stops = _blsr_u64(stops)) {
        const uint64_t word = load<uint64_t>(at + start);
        *out++ = _pext_u64(word & _blsmsk_u64(~word & ~kPayloadBits), kPayloadBits);
        start = _tzcnt_u64(stops) + 1;
      }
    } else {
      for (; stops; stops = _blsr_u64(stops)) {
        const size_t stop = _tzcnt_u64(stops) + 1, size = stop - start;
        if (size > kLongestVarint) return nullptr;
        const uint64_t low = _pext_u64(load<uint64_t>(at + start), kPayloadBits);
        const uint64_t high = _pext_u64(load<uint16_t>(at + start + 8), kPayloadBits);
        *out++ = _bzhi_u64(low | high << 56, 7 * size);
        start = stop;
      }
    }
    at += start;
  }
  return decode_bytewise(at, end, out);
}

// By the number of leading zeros: a varint's size, and the top bits of its first eight bytes.
struct Shapes {
  uint8_t sizes[65] = {};
  uint64_t marks[65] = {};

  constexpr Shapes() {
    for (int zeros = 0; zeros <= 64; ++zeros) {
      sizes[zeros] = static_cast<uint8_t>(std::max((64 - zeros + 6) / 7, 1));
      for (int byte = 0; byte < std::min(sizes[zeros] - 1, 8); ++byte) {
        marks[zeros] |= uint64_t{0x80} << 8 * byte;
      }
    }
  }
};

// Always stores ten bytes, of which the next value overwrites those that are not needed.
template <typename T>
RECORDLOOM_BMI uint8_t* encode_by_words(const T* at, const T* end, uint8_t* out) {
  static constexpr Shapes shapes;
  for (; at < end; ++at) {
    const uint64_t value = static_cast<uint64_t>(*at), zeros = _lzcnt_u64(value);
    store<uint64_t>(out, _pdep_u64(value, kPayloadBits) | shapes.marks[zeros]);
    store<uint16_t>(out + 8, static_cast<uint16_t>(value >> 56 | 0x100));
    out += shapes.sizes[zeros];
  }
  return out;
}
#endif

template <typename T>
Pieces encode_rows(const void* data, Offsets rows) {
  auto* encode = encode_bytewise<T>;
#if defined(RECORDLOOM_X86)
  if (use_bit_gather) encode = encode_by_words<T>;
#endif
  const T* values = static_cast<const T*>(data);
  Pieces runs{Buffer<uint8_t>(), Buffer<int64_t>(rows.size)};
  // Pages that small values never reach cost nothing.
  uint8_t* const first = runs.data.reserve(kLongestVarint * (rows[rows.size - 1] - rows[0]));
  uint8_t* out = first;
  runs.offsets[0] = 0;
  for (size_t row = 1; row < rows.size; ++row) {
    out = encode(values + rows[row - 1], values + rows[row], out);
    runs.offsets[row] = out - first;
  }
  runs.data.resize(out - first);
  return runs;
}

}  // namespace

size_t most_varints(Bytes run) {
  if (run.size < 1 << 16) return run.size;
  size_t count = 0;
  for (const uint8_t byte : run) count += byte < 0x80;
  return std::max<size_t>(count, 1);
}

int64_t* decode_varints(Bytes run, [[maybe_unused]] const uint8_t* readable_end, int64_t* out) {
#if defined(RECORDLOOM_X86)
  if (use_bit_gather) return decode_by_blocks(run.begin(), run.end(), readable_end, out);
#endif
  return decode_bytewise(run.begin(), run.end(), out);
}

Pieces encode_varints(Integers values, Offsets rows) {
  const auto [data, width, is_signed] = values;
  switch (width) {
    case 1: return is_signed ? encode_rows<int8_t>(data, rows) : encode_rows<uint8_t>(data, rows);
    case 2: return is_signed ? encode_rows<int16_t>(data, rows) : encode_rows<uint16_t>(data, rows);
    case 4: return is_signed ? encode_rows<int32_t>(data, rows) : encode_rows<uint32_t>(data, rows);
    default: return encode_rows<int64_t>(data, rows);
  }
}

}  // namespace recordloom
