// Memory: views of it, and growing arrays whose storage can be handed to a caller.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "cpu.h"

namespace recordloom {

template <typename T>
struct Span {
  T* data = nullptr;
  size_t size = 0;

  T* begin() const { return data; }
  T* end() const { return data + size; }
  T& operator[](size_t at) const { return data[at]; }
};

using Bytes = Span<const uint8_t>;
using Offsets = Span<const int64_t>;

template <typename T>
RECORDLOOM_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
RECORDLOOM_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// `memcpy` without the call for a few bytes. It takes a null pointer with a size of 0.
RECORDLOOM_INLINE uint8_t* copy_bytes(uint8_t* to, const uint8_t* from, size_t size) {
  if (size > 16) {
    std::memcpy(to, from, size);
  } else if (size >= 8) {
    store(to, load<uint64_t>(from));
    store(to + size - 8, load<uint64_t>(from + size - 8));
  } else if (size >= 4) {
    store(to, load<uint32_t>(from));
    store(to + size - 4, load<uint32_t>(from + size - 4));
  } else if (size) {
    to[0] = from[0];
    to[size / 2] = from[size / 2];
    to[size - 1] = from[size - 1];
  }
  return to + size;
}

struct Block {
  void* data = nullptr;
  size_t size = 0;
};

// At least `size` bytes. Throws `std::bad_alloc`.
Block allocate(size_t size);
void deallocate(Block block);

// A vector of plain values, which it never initialises.
template <typename T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) { extend(size); }
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { deallocate({data_, capacity_ * sizeof(T)}); }

  T* data() const { return data_; }
  T* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  size_t room() const { return capacity_ - size_; }
  T& operator[](size_t at) const { return data_[at]; }
  Span<const T> view() const { return {data_, size_}; }

  // Makes room for `count` more values, and gives the place of the first.
  RECORDLOOM_INLINE T* reserve(size_t count) {
    if (count > room()) grow(count);
    return end();
  }

  RECORDLOOM_INLINE T* extend(size_t count) {
    T* first = reserve(count);
    size_ += count;
    return first;
  }

  RECORDLOOM_INLINE void push(T value) { *extend(1) = value; }
  void fill(size_t count, T value) { std::fill_n(extend(count), count, value); }

  // `size` is within the room that was reserved.
  void resize(size_t size) { size_ = size; }

  // Gives up the storage, which the caller must `deallocate`.
  Block release() {
    const Block block{data_, capacity_ * sizeof(T)};
    data_ = nullptr;
    size_ = capacity_ = 0;
    return block;
  }

 private:
  void swap(Buffer& other) {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  RECORDLOOM_OUTLINE void grow(size_t count) {
    const size_t most = SIZE_MAX / 4 / sizeof(T);
    const size_t wanted = std::max(size_ + std::min(count, most), 2 * capacity_);
    const Block block = allocate(wanted * sizeof(T));
    if (size_) std::memcpy(block.data, data_, size_ * sizeof(T));
    deallocate({data_, capacity_ * sizeof(T)});
    data_ = static_cast<T*>(block.data);
    capacity_ = block.size / sizeof(T);
  }

  T* data_ = nullptr;
  size_t size_ = 0, capacity_ = 0;
};

// Bytes, and the offsets that cut them into pieces.
struct Pieces {
  Buffer<uint8_t> data;
  Buffer<int64_t> offsets;
};

}  // namespace recordloom
