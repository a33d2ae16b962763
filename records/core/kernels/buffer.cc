// Large blocks are kept for reuse. `malloc` would hand each back to the system, and faulting its
// pages in again takes longer than filling them. No lock is held, so a fork finds none held.
#include "buffer.h"

#include <atomic>
#include <cstdint>
#include <new>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace recordloom {
namespace {

constexpr size_t kSmallestKept = size_t{64} << 10;
constexpr size_t kMostKept = size_t{64} << 20;
constexpr int kSizeClasses = 17;  // Two to a power of two, up to 16 MiB.
constexpr int kSlots = 16;
// TensorFlow takes an array over without a copy only if it is aligned to this.
constexpr size_t kAlignment = 64;

constexpr size_t size_of(int size_class) {
  return (kSmallestKept + size_class % 2 * kSmallestKept / 2) << size_class / 2;
}

#if defined(RECORDLOOM_EXACT_BLOCKS)  // Sanitizers must see each block's true end.
constexpr bool kIsExact = true;
#else
constexpr bool kIsExact = false;
#endif

bool is_large(size_t size) { return !kIsExact && size > kSmallestKept / 2; }

// glibc's aligned allocation cannot reuse a freed block of the same size, so its heap would grow by
// many batches. Blocks are aligned here, and the byte before each says how far it was moved.
void* allocate_large(size_t size) {
  if (size > SIZE_MAX - kAlignment) throw std::bad_alloc();
  auto* data = static_cast<uint8_t*>(operator new(size + kAlignment));
  const auto moved =
      static_cast<uint8_t>(kAlignment - reinterpret_cast<uintptr_t>(data) % kAlignment);
  data += moved;
  data[-1] = moved;
#if defined(MADV_HUGEPAGE)
  // As NumPy does for its own arrays: one fault for 2 MiB in place of 512.
  if (size >= size_t{4} << 20) {
    const size_t skipped = -reinterpret_cast<uintptr_t>(data) % 4096;
    madvise(data + skipped, size - skipped, MADV_HUGEPAGE);
  }
#endif
  return data;
}

void deallocate_large(void* block) {
  auto* data = static_cast<uint8_t*>(block);
  operator delete(data - data[-1]);
}

std::atomic<void*> kept_blocks[kSizeClasses][kSlots];
std::atomic<size_t> kept_bytes;

// The smallest class that holds `size`, or -1 if blocks of that size are not kept.
int class_of(size_t size) {
  for (int number = 0; is_large(size) && number < kSizeClasses; ++number) {
    if (size <= size_of(number)) return number;
  }
  return -1;
}

}  // namespace

Block allocate(size_t size) {
  if (const int number = class_of(size); number >= 0) {
    size = size_of(number);
    for (auto& slot : kept_blocks[number]) {
      if (void* data = slot.load(std::memory_order_relaxed) ? slot.exchange(nullptr) : nullptr) {
        kept_bytes -= size;
        return {data, size};
      }
    }
  }
  return {is_large(size) ? allocate_large(size) : operator new(size), size};
}

void deallocate(Block block) {
  if (!block.data) return;
  if (const int number = class_of(block.size); number >= 0) {
    if ((kept_bytes += block.size) <= kMostKept) {
      for (auto& slot : kept_blocks[number]) {
        void* empty = nullptr;
        if (slot.compare_exchange_strong(empty, block.data)) return;
      }
    }
    kept_bytes -= block.size;
  }
  is_large(block.size) ? deallocate_large(block.data) : operator delete(block.data);
}

}  // namespace recordloom
