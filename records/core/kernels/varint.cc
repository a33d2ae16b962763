#include "varint.h"

#if defined(RECORDLOOM_X86)
#include <immintrin.h>
#define RECORDLOOM_BMI __attribute__((target("avx2,bmi,bmi2,lzcnt")))
#define RECORDLOOM_WIDE \
  __attribute__((target("avx512bw,avx512cd,avx512vbmi,avx512vbmi2,bmi,bmi2,lzcnt,popcnt")))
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
const bool use_byte_compress = use_bit_gather && __builtin_cpu_supports("avx512vbmi2");

// Marks each byte that starts eight whose top bit is set: a varint that no word holds.
inline uint64_t eight_in_a_row(uint64_t bits) {
  bits &= bits >> 1;
  bits &= bits >> 2;
  return bits & bits >> 4;
}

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
    size_t start = 0;
    if (!eight_in_a_row(goes_on)) {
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

// With AVX-512, eight values take the steps of one. Values of over 56 bits go the way above.

// GCC 12 takes the "undefined" vectors inside its own intrinsics for uninitialised ones.
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

RECORDLOOM_WIDE inline __m512i each_word(uint64_t word) { return _mm512_set1_epi64(word); }

RECORDLOOM_WIDE int64_t* decode_by_vectors(const uint8_t* at, const uint8_t* end,
                                           const uint8_t* readable_end, int64_t* out) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  const __m512i word_of_byte =
      _mm512_set_epi64(7 * kOnes, 6 * kOnes, 5 * kOnes, 4 * kOnes, 3 * kOnes, 2 * kOnes, kOnes, 0);
  const __m512i byte_in_word = each_word(0x0706050403020100);
  const __m512i places = _mm512_add_epi8(_mm512_slli_epi64(word_of_byte, 3), byte_in_word);
  while (at < end) {
    const uint64_t inside = _bzhi_u64(~uint64_t{0}, std::min<ptrdiff_t>(end - at, 64));
    const __m512i bytes = _mm512_maskz_loadu_epi8(inside, at);
    const uint64_t goes_on = _mm512_movepi8_mask(bytes), stops = ~goes_on & inside;
    if (!stops || eight_in_a_row(goes_on)) return decode_by_blocks(at, end, readable_end, out);
    const __m512i starts = _mm512_maskz_compress_epi8(stops << 1 | 1, places);
    const unsigned count = __builtin_popcountll(stops);
    for (unsigned done = 0; done < count; done += 8) {
      // Each word gets the eight bytes from the start of its varint, less those after its end.
      const __m512i which = _mm512_add_epi8(word_of_byte, _mm512_set1_epi8(done));
      const __m512i from = _mm512_add_epi8(_mm512_permutexvar_epi8(which, starts), byte_in_word);
      const __m512i words = _mm512_permutexvar_epi8(from, bytes);
      const __m512i ends = _mm512_andnot_si512(words, each_word(~kPayloadBits));
      const __m512i own = _mm512_xor_si512(ends, _mm512_sub_epi64(ends, each_word(1)));
      const __m512i sevens =
          _mm512_and_si512(words, _mm512_and_si512(own, each_word(kPayloadBits)));
      const __m512i pairs = _mm512_maddubs_epi16(each_word(0x8001800180018001), sevens);
      const __m512i halves = _mm512_madd_epi16(pairs, each_word(0x4000000140000001));
      const __m512i values = _mm512_or_si512(_mm512_and_si512(halves, each_word(0xFFFFFFFF)),
                                             _mm512_slli_epi64(_mm512_srli_epi64(halves, 32), 28));
      _mm512_mask_storeu_epi64(out + done, _bzhi_u32(0xFF, count - done), values);
    }
    out += count;
    at += 64 - _lzcnt_u64(stops);
  }
  return out;
}

template <typename T>
RECORDLOOM_WIDE uint8_t* encode_by_vectors(const T* at, const T* end, uint8_t* out) {
  for (; end - at >= 8; at += 8) {
    int64_t wide[8];
    for (int lane = 0; lane < 8; ++lane) wide[lane] = at[lane];
    const __m512i values = _mm512_loadu_si512(sizeof(T) == 8 ? static_cast<const void*>(at) : wide);
    if (_mm512_test_epi64_mask(values, each_word(uint64_t{0xFF} << 56))) break;
    const __m512i shifted = _mm512_multishift_epi64_epi8(each_word(0x312A231C150E0700), values);
    const __m512i sevens = _mm512_and_si512(shifted, each_word(kPayloadBits));
    const __m512i zeros = _mm512_lzcnt_epi64(_mm512_or_si512(sevens, each_word(1)));
    const __m512i used =
        _mm512_srlv_epi64(each_word(~uint64_t{0}), _mm512_and_si512(zeros, each_word(56)));
    const __m512i marks = _mm512_and_si512(_mm512_srli_epi64(used, 8), each_word(~kPayloadBits));
    const uint64_t kept = _mm512_movepi8_mask(used);
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(kept, _mm512_or_si512(sevens, marks)));
    out += __builtin_popcountll(kept);
  }
  return encode_by_words(at, end, out);
}
#endif

template <typename T>
Pieces encode_rows(const void* data, Offsets rows) {
  auto* encode = encode_bytewise<T>;
#if defined(RECORDLOOM_X86)
  if (use_bit_gather) encode = encode_by_words<T>;
  if (use_byte_compress) encode = encode_by_vectors<T>;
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
  if (use_byte_compress) return decode_by_vectors(run.begin(), run.end(), readable_end, out);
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
