// CRC-32C, the checksum of a TFRecord frame.
#pragma once

#include "buffer.h"

namespace recordloom {

uint32_t crc32c(Bytes bytes);

// The checksum as a frame stores it.
inline uint32_t masked_crc32c(Bytes bytes) {
  const uint32_t crc = crc32c(bytes);
  return (crc >> 15 | crc << 17) + 0xA282EAD8u;
}

}  // namespace recordloom
