#include "crc32c.h"

#include <array>

#if defined(RECORDLOOM_X86)
#include <nmmintrin.h>
#define RECORDLOOM_CRC __attribute__((target("sse4.2")))
#elif defined(RECORDLOOM_ARM) && defined(__clang__)
#define RECORDLOOM_CRC __attribute__((target("crc")))
#elif defined(RECORDLOOM_ARM)
#define RECORDLOOM_CRC __attribute__((target("+crc")))
#endif

namespace recordloom {
namespace {

constexpr uint32_t kPolynomial = 0x82F63B78;

using ByteTable = std::array<uint32_t, 256>;

// What `zeros` zero bytes make of each byte of the register. A CRC is linear in them.
class Advance {
 public:
  explicit Advance(size_t zeros) {
    uint32_t moved = 1u << 31;
    for (size_t bit = 0; bit < 8 * zeros; ++bit) moved = step(moved);
    std::array<uint32_t, 32> of_bit;
    for (int bit = 31; bit >= 0; --bit, moved = step(moved)) of_bit[bit] = moved;
    for (int place = 0; place < 4; ++place) {
      ByteTable& table = tables_[place];
      table[0] = 0;
      for (int bit = 0; bit < 8; ++bit) {
        for (int low = 0; low < 1 << bit; ++low) {
          table[1 << bit | low] = table[low] ^ of_bit[8 * place + bit];
        }
      }
    }
  }

  uint32_t operator()(uint32_t crc) const {
    return tables_[0][crc & 0xFF] ^ tables_[1][crc >> 8 & 0xFF] ^ tables_[2][crc >> 16 & 0xFF] ^
           tables_[3][crc >> 24];
  }

 private:
  static uint32_t step(uint32_t crc) { return crc >> 1 ^ (crc & 1 ? kPolynomial : 0); }

  std::array<ByteTable, 4> tables_;
};

uint32_t by_tables(const uint8_t* at, size_t size) {
  static const Advance one(1), four(4), eight(8);
  uint32_t crc = ~0u;
  for (; size >= 8; at += 8, size -= 8) {
    crc = eight(crc ^ load<uint32_t>(at)) ^ four(load<uint32_t>(at + 4));
  }
  for (; size; --size) crc = one(crc ^ *at++);
  return ~crc;
}

#if defined(RECORDLOOM_X86)
RECORDLOOM_CRC inline uint32_t add(uint32_t crc, uint64_t word) {
  return static_cast<uint32_t>(_mm_crc32_u64(crc, word));
}
RECORDLOOM_CRC inline uint32_t add(uint32_t crc, uint8_t byte) { return _mm_crc32_u8(crc, byte); }
#elif defined(RECORDLOOM_ARM)
// Older compilers declare the intrinsics only where the whole file is built for them.
RECORDLOOM_CRC inline uint32_t add(uint32_t crc, uint64_t word) {
  __asm__("crc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  return crc;
}
RECORDLOOM_CRC inline uint32_t add(uint32_t crc, uint8_t byte) {
  __asm__("crc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(byte));
  return crc;
}
#endif

#if defined(RECORDLOOM_CRC)
// The instruction takes three cycles and can start on each, so three lanes run for the price of
// one.
template <size_t kLane>
RECORDLOOM_CRC inline uint32_t add_lanes(uint32_t crc, const uint8_t*& at, size_t& size) {
  static const Advance advance(kLane);
  for (; size >= 3 * kLane; at += 3 * kLane, size -= 3 * kLane) {
    uint32_t second = 0, third = 0;
    for (size_t word = 0; word < kLane; word += 8) {
      crc = add(crc, load<uint64_t>(at + word));
      second = add(second, load<uint64_t>(at + kLane + word));
      third = add(third, load<uint64_t>(at + 2 * kLane + word));
    }
    crc = advance(advance(crc) ^ second) ^ third;
  }
  return crc;
}

RECORDLOOM_CRC uint32_t by_instruction(const uint8_t* at, size_t size) {
  uint32_t crc = ~0u;
  if (size >= 3 * 96) crc = add_lanes<96>(add_lanes<1024>(crc, at, size), at, size);
  for (; size >= 8; at += 8, size -= 8) crc = add(crc, load<uint64_t>(at));
  for (; size; --size) crc = add(crc, *at++);
  return ~crc;
}

const auto compute = has_crc_instruction() ? by_instruction : by_tables;
#else
const auto compute = by_tables;
#endif

}  // namespace

uint32_t crc32c(Bytes bytes) { return compute(bytes.data, bytes.size); }

}  // namespace recordloom
