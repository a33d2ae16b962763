// Large blocks are kept for reuse. `malloc` would hand each back to the system, and faulting its
// pages in again takes longer than filling them. No lock is held, so a fork finds none held.
#include "buffer.h"

#include <atomic>
#include <cstdlib>
#include <new>

namespace recordloom {
namespace {

constexpr size_t kSmallestKept = size_t{64} << 10;
constexpr size_t kMostKept = size_t{32} << 20;
constexpr int kSizeClasses = 9;  // Powers of two, up to 16 MiB.
constexpr int kSlots = 16;

std::atomic<void*> kept_blocks[kSizeClasses][kSlots];
std::atomic<size_t> kept_bytes;

// The smallest class that holds `size`, or -1 if blocks of that size are not kept.
int class_of(size_t size) {
#if !defined(RECORDLOOM_EXACT_BLOCKS)  // Sanitizers must see each block's true end.
  for (int number = 0; size > kSmallestKept / 2 && number < kSizeClasses; ++number) {
    if (size <= kSmallestKept << number) return number;
  }
#endif
  static_cast<void>(size);
  return -1;
}

}  // namespace

Block allocate(size_t size) {
  if (const int number = class_of(size); number >= 0) {
    size = kSmallestKept << number;
    for (auto& slot : kept_blocks[number]) {
      if (void* data = slot.load(std::memory_order_relaxed) ? slot.exchange(nullptr) : nullptr) {
        kept_bytes -= size;
        return {data, size};
      }
    }
  }
  void* data = std::malloc(size);
  if (!data && size) throw std::bad_alloc();
  return {data, size};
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
  std::free(block.data);
}

}  // namespace recordloom
