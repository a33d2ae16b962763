// The keys of a map, numbered in the order in which they were added.
#pragma once

#include <vector>

#include "buffer.h"

namespace recordloom {

class KeyTable {
 public:
  static constexpr uint32_t kNotFound = UINT32_MAX;

  size_t size() const { return keys_.size(); }
  Bytes operator[](size_t number) const { return keys_[number].text; }

  RECORDLOOM_INLINE uint32_t find(Bytes text) const {
    const Key key(text);
    for (size_t slot = key.hash() >> shift_;; slot = (slot + 1) & (slots_.size() - 1)) {
      const uint32_t number = slots_[slot];
      if (number == kNotFound || keys_[number] == key) return number;
    }
  }

  // `text` is new, and outlives the table.
  uint32_t add(Bytes text) {
    keys_.emplace_back(text);
    const auto number = static_cast<uint32_t>(keys_.size() - 1);
    // A small table is kept nearly empty, since each collision is a branch guessed wrong.
    if ((slots_.size() < 4096 ? 32 : 4) * keys_.size() > slots_.size()) {
      slots_.assign(4 * slots_.size(), kNotFound);
      shift_ -= 2;
      for (uint32_t earlier = 0; earlier < number; ++earlier) place(earlier);
    }
    place(number);
    return number;
  }

 private:
  // Its two ends settle every comparison of keys of up to 16 bytes.
  struct Key {
    Bytes text;
    uint64_t head = 0, tail = 0;

    RECORDLOOM_INLINE explicit Key(Bytes bytes) : text(bytes) {
      if (text.size >= 8) {
        head = load<uint64_t>(text.data), tail = load<uint64_t>(text.end() - 8);
      } else if (text.size >= 4) {
        head = load<uint32_t>(text.data), tail = load<uint32_t>(text.end() - 4);
      } else if (text.size) {
        head = text[0] | text[text.size / 2] << 8, tail = text[text.size - 1];
      }
    }

    RECORDLOOM_INLINE bool operator==(const Key& other) const {
      return text.size == other.text.size && head == other.head && tail == other.tail &&
             (text.size <= 16 || !std::memcmp(text.data, other.text.data, text.size));
    }

    RECORDLOOM_INLINE uint64_t hash() const {
      // An address differs from run to run, so no file can be made to collide in all of them.
      uint64_t hash = mix(reinterpret_cast<uintptr_t>(&kNotFound) + text.size, head);
      for (size_t at = 8; at + 8 < text.size; at += 8) hash = mix(hash, load<uint64_t>(&text[at]));
      return mix(hash, tail);
    }

    static uint64_t mix(uint64_t hash, uint64_t word) {
      return (hash ^ hash >> 29 ^ word) * 0x9E3779B97F4A7C15;
    }
  };

  void place(uint32_t number) {
    size_t slot = keys_[number].hash() >> shift_;
    while (slots_[slot] != kNotFound) slot = (slot + 1) & (slots_.size() - 1);
    slots_[slot] = number;
  }

  std::vector<Key> keys_;
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(64, kNotFound);
  int shift_ = 64 - 6;
};

}  // namespace recordloom
