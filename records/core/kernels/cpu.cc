#include "cpu.h"

#if defined(RECORDLOOM_ARM) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace recordloom {

bool has_crc_instruction() {
#if defined(RECORDLOOM_X86)
  __builtin_cpu_init();
  return __builtin_cpu_supports("sse4.2");
#elif defined(RECORDLOOM_ARM) && defined(__linux__)
  return getauxval(AT_HWCAP) & HWCAP_CRC32;
#elif defined(RECORDLOOM_ARM)
  return true;
#else
  return false;
#endif
}

bool has_fast_bit_gather() {
#if defined(RECORDLOOM_X86)
  __builtin_cpu_init();
  // Before Zen 3, AMD runs both in microcode, a hundred times as slowly.
  const bool is_microcoded = __builtin_cpu_is("amdfam15h") || __builtin_cpu_is("amdfam17h");
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && !is_microcoded;
#else
  return false;
#endif
}

}  // namespace recordloom
