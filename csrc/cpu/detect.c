/* Which instruction sets this processor and this build have. */
#include "cpu/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <stdatomic.h>

/* Not every compiler's __builtin_cpu_supports knows F16C, and CPUID is slow in a virtual machine.
 */
static bool has_f16c(void) {
    static atomic_uint features;
    unsigned a, b, c = atomic_load(&features), d;
    if (!c && __get_cpuid(1, &a, &b, &c, &d)) atomic_store(&features, c);
    return c & bit_F16C;
}

static bool has_avx2(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2") && has_f16c();
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#endif

const meg_cpu_kernels *meg_cpu_find_kernels(meg_isa isa) {
#if defined(__x86_64__)
    if (isa == MEG_ISA_AVX512 && has_avx512()) return &meg_cpu_avx512;
    if (isa == MEG_ISA_AVX2 && has_avx2()) return &meg_cpu_avx2;
#elif defined(__aarch64__)
    if (isa == MEG_ISA_NEON) return &meg_cpu_neon;
#endif
    return isa == MEG_ISA_PORTABLE ? &meg_cpu_portable : NULL;
}

int32_t meg_isa_available(meg_isa isa) {
    return isa == MEG_ISA_AUTO || meg_cpu_find_kernels(isa) != NULL;
}
