// What the processor can do, found at run time. Every kernel also has a portable path.
#pragma once

#if !defined(RECORDLOOM_NO_SIMD) && defined(__GNUC__)
#if defined(__x86_64__)
#define RECORDLOOM_X86 1
#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
#define RECORDLOOM_ARM 1
#endif
#endif

#if defined(__GNUC__)
#define RECORDLOOM_INLINE inline __attribute__((always_inline))
#define RECORDLOOM_OUTLINE __attribute__((noinline))
#else
#define RECORDLOOM_INLINE inline
#define RECORDLOOM_OUTLINE
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The core needs a little-endian machine."
#endif

namespace recordloom {

// An instruction for CRC-32C.
bool has_crc_instruction();

// AVX2, and a `pdep` and `pext` that are fast.
bool has_fast_bit_gather();

}  // namespace recordloom
