// The ranks by which TFDS shuffles: the MD5 of the split's name and an example's key.
#pragma once

#include "frames.h"

namespace recordloom {

// For each key, the high and the low half of the digest, read as one big-endian number.
Buffer<uint64_t> hash_keys(Bytes salt, const Records& keys);

// The same for integer keys, which are hashed as their decimal digits.
Buffer<uint64_t> hash_keys(Bytes salt, Span<const int64_t> keys);

}  // namespace recordloom
