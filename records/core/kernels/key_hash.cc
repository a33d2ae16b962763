#include "key_hash.h"

#include <array>
#include <charconv>
#include <cmath>
#include <vector>

namespace recordloom {
namespace {

constexpr size_t kBlockBytes = 64;
using State = std::array<uint32_t, 4>;

// RFC 1321 defines its constants by the sine.
const std::array<uint32_t, 64> sines = [] {
  std::array<uint32_t, 64> table{};
  for (size_t step = 0; step < table.size(); ++step) {
    table[step] = static_cast<uint32_t>(std::ldexp(std::fabs(std::sin(step + 1.0)), 32));
  }
  return table;
}();

template <size_t kStep>
RECORDLOOM_INLINE void advance(State& state, const uint8_t* block) {
  constexpr size_t kRound = kStep / 16;
  constexpr size_t kWords[] = {kStep, 5 * kStep + 1, 3 * kStep + 5, 7 * kStep};
  constexpr int kTurns[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
  constexpr int kTurn = kTurns[kRound][kStep % 4];
  const auto [a, b, c, d] = state;
  const uint32_t mixes[] = {d ^ (b & (c ^ d)), c ^ (d & (b ^ c)), b ^ c ^ d, c ^ (b | ~d)};
  const uint32_t word = load<uint32_t>(block + 4 * (kWords[kRound] % 16));
  const uint32_t sum = a + sines[kStep] + word + mixes[kRound];
  state = {d, b + (sum << kTurn | sum >> (32 - kTurn)), b, c};
}

template <size_t... kSteps>
void add_block(State& state, const uint8_t* block, std::index_sequence<kSteps...>) {
  State mixed = state;
  (advance<kSteps>(mixed, block), ...);
  for (size_t at = 0; at < state.size(); ++at) state[at] += mixed[at];
}

class Hasher {
 public:
  explicit Hasher(Bytes salt) : salt_size_(salt.size), message_(salt.begin(), salt.end()) {}

  void hash(Bytes key, uint64_t* halves) {
    const size_t size = salt_size_ + key.size;
    const size_t padded = (size + 8) / kBlockBytes * kBlockBytes + kBlockBytes;
    if (message_.size() < padded) message_.resize(padded);
    uint8_t* const message = message_.data();
    *copy_bytes(message + salt_size_, key.data, key.size) = 0x80;
    std::fill(message + size + 1, message + padded - 8, 0);
    store<uint64_t>(message + padded - 8, 8 * size);

    State state = {0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476};
    for (size_t at = 0; at < padded; at += kBlockBytes) {
      add_block(state, message + at, std::make_index_sequence<64>());
    }
    uint8_t digest[16];
    std::memcpy(digest, state.data(), sizeof digest);
    std::reverse(digest, digest + sizeof digest);
    halves[0] = load<uint64_t>(digest + 8);
    halves[1] = load<uint64_t>(digest);
  }

 private:
  size_t salt_size_;
  std::vector<uint8_t> message_;
};

}  // namespace

Buffer<uint64_t> hash_keys(Bytes salt, const Records& keys) {
  Hasher hasher(salt);
  Buffer<uint64_t> ranks(2 * keys.size());
  for (size_t at = 0; at < keys.size(); ++at) hasher.hash(keys[at], &ranks[2 * at]);
  return ranks;
}

Buffer<uint64_t> hash_keys(Bytes salt, Span<const int64_t> keys) {
  Hasher hasher(salt);
  Buffer<uint64_t> ranks(2 * keys.size);
  char digits[24];
  for (size_t at = 0; at < keys.size; ++at) {
    const size_t size = std::to_chars(digits, digits + sizeof digits, keys[at]).ptr - digits;
    hasher.hash({reinterpret_cast<const uint8_t*>(digits), size}, &ranks[2 * at]);
  }
  return ranks;
}

}  // namespace recordloom
