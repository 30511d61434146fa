#include <string.h>

#include "abi/runtime.h"
#include "kernels/integer_tile.h"
#include "kernels/tile.h"
#include "runtime/system.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* Asked of the processor, since older compilers do not know the feature by name. */
static bool has_avx_vnni(void) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1 &&
           __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & 1u << 4);
}
#endif

BuildInfo epkit_build_info(void) {
    return (BuildInfo){
        .lanes = LANES,
        .tile_rows = TILE_ROWS,
        .panel_width = PANEL_WIDTH,
        .operand_bytes = sizeof(Operand),
        .operand_is_signed = OPERAND_IS_SIGNED,
        .max_taps = MAX_TAPS,
        .marks_hazards = SUMS_PAIRS,
    };
}

int epkit_supports(const char *instruction_set) {
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (!strcmp(instruction_set, "avx2")) return avx2;
    if (!strcmp(instruction_set, "avx2vnni")) return avx2 && has_avx_vnni();
    if (!strcmp(instruction_set, "avx512")) return avx512;
    if (!strcmp(instruction_set, "avx512vnni"))
        return avx512 && __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__)
    if (!strcmp(instruction_set, "dotprod")) return has_arm_dot_product();
#endif
    return !strcmp(instruction_set, "baseline");
}
